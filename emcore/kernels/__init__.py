"""Compiled loops: arrays in, arrays out. Data is column-major, as `values[column, row]`."""
