"""Playing and recording at once: test signals, the sound device, and a simulated room in its place."""
