"""A model is a regime times an emission, on the rows and columns that its spec asks for."""
