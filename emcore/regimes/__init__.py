"""Ways of switching: how rows choose their component."""
