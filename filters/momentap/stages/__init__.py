"""What comes before the filter: a reference made from d, offsets, delay and drift."""
