"""Scoring a file of any size in bounded memory, for `emservice predict`."""
