"""A model's parameters: named blocks, their unconstrained coordinates, and their form in JSON."""
