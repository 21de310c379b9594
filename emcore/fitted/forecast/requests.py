"""The numbers that a forecast or a sample is asked with."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from emcore.spec import Count, Seed, Spec, SpecType, validated


class ForecastRequest(Spec):
    steps: Count
    level: Annotated[float, Field(gt=0, lt=1)]
    seed: Seed


class SampleRequest(Spec):
    rows: Count
    seed: Seed


def checked(kind: type[SpecType], **given: Any) -> SpecType:
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    return validated(kind, plain)
