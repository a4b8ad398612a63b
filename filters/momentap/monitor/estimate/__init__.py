"""Figures from the running statistics: measured, predicted, and the step that meets a goal."""
