"""The contents of requests and answers, which HTTP calls and streams share."""
