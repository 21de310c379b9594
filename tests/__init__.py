"""A package, so that a `tests` package that some library installs cannot stand in for it."""
