"""The service's calls, one file for each group."""
