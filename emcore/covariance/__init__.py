"""Covariance structures, the floors that bound them, and the diagnosis of a collapse."""
