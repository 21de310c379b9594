"""Running a fitted model forward: forecasts and samples."""

from emcore.forecast.forecasting import Forecast, forecast
from emcore.forecast.sampling import sample

__all__ = ["Forecast", "forecast", "sample"]
