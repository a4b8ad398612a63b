"""The equaliser: `acquisition` finds its weights, delay and carrier, and `engine` and `decisions` keep them right."""
