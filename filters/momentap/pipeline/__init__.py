"""The one route of a call: validation, stages, channels, and rollback."""
