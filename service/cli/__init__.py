"""The `emservice` command."""
