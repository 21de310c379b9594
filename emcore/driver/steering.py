"""The options of the driver."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from emcore.spec import Spec, no_bool


class Steering(Spec):
    """The options of the driver alone, which `run_em` takes too."""

    tolerance: Annotated[float, Field(ge=0)] = 0.001
    max_iterations: Annotated[int, Field(ge=0, le=1_000_000), BeforeValidator(no_bool)] = 5000
    acceleration: Literal["auto", "none", "squarem", "anderson", "aitken"] = "auto"
