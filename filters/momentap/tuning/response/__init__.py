"""The response from x to d that a whole recording supports, by least squares in constant memory."""
