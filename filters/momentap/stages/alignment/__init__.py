"""Finding and removing the delay and clock drift between x and d."""
