"""The filters in memory: who owns each, and how its changes become durable."""
