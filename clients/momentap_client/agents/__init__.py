"""Echo cancellation inside voice agent frameworks. Each adapter needs the extra of its own name."""
