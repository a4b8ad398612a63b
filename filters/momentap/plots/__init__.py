"""Figures, in one style. Matplotlib is slow to import, so it is imported when a figure is drawn."""
