"""Linear Gaussian state-space models. They have no components, so they are a `Problem` of their own."""
