"""The engines of rules whose update is not a multiple of the regressor."""
