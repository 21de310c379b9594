"""Costly requests run in processes of their own, which can be measured, and killed even in compiled code."""
