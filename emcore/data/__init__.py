"""From the user's table to the arrays that kernels read."""
