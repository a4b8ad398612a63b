"""What `momentap demo` runs: a simulated room, and three filters in a service that race to learn it."""
