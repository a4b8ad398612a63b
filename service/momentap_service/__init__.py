"""The momentap service: filters behind HTTP and WebSocket, with their state in a store."""
