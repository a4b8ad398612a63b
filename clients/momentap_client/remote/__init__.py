"""A filter in a service. Each layer uses only those before it:

session       the resumable stream's rules, with no I/O
address       where the filter is, and the token
failures      which failures to retry, and for how long
link, http    the session on a WebSocket; the HTTP calls
calls         what a caller waits for
asynchronous  the methods of Filter, for asyncio
blocking      the same, run on a thread of their own
"""
