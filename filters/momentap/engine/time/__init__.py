"""The engines of rules that form y sample by sample."""
