"""Regressions on columns, their lags and their products."""
