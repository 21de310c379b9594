"""Families: what a row looks like, given its component."""
