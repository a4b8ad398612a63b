"""Both directions of a call around one filter: what is played, what is captured, and who is talking."""
