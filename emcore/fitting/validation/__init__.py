"""The criteria that fit a model many times over: cross-validation and the bootstrap test."""
