"""Using a result: predictions, states, forecasts and samples. None needs the fitted data."""
