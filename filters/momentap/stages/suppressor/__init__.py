"""The residual echo suppressor."""
