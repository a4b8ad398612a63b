"""The pure functions of `momentap.theory`. Nothing is imported here, so that each module loads alone."""
