"""Formulas: their parser, and the graph that differentiates and compiles them."""
