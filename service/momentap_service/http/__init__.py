"""The ASGI application: access checks, routes and problem documents."""
