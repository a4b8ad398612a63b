"""The engine of the default rule: block LMS-Newton that chooses its own memory. `step.py` describes the method."""
