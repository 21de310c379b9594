"""Running a fitted model forward: forecasts and samples."""

from emcore.fitted.forecast.forecasting import Forecast, forecast
from emcore.fitted.forecast.sampling import sample

__all__ = ["Forecast", "forecast", "sample"]
