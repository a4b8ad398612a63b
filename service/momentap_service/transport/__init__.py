"""The connections under the application: bytes in and out, within bounds."""
