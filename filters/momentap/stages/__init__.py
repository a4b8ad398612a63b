"""What runs around the filter: a reference made from d, DC removal, and alignment."""
