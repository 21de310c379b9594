"""The Python client of a running service. The engine loads only when a table or a `Fit` needs it."""

from emcore.errors import FitError, InputError
from emservice.client import Client
from emservice.connection import NotFound, Refused, Unavailable
from emservice.data import Dataset, Source
from emservice.handles import Job, Model

__all__ = [
    "Client",
    "Dataset",
    "FitError",
    "InputError",
    "Job",
    "Model",
    "NotFound",
    "Refused",
    "Source",
    "Unavailable",
]
