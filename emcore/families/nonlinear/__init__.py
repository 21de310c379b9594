"""Regressions whose mean is a formula."""
