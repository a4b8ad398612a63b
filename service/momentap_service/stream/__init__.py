"""The server's end of a stream: the protocol, which has no I/O, and the handler that runs it."""
