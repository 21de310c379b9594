"""Each family's class, by the `type` of a spec. A module loads only when its family is asked for."""

from importlib import import_module

from emcore.families.base.emission import Emission

_CLASSES = {
    "gaussian": ("gaussian", "Gaussian"),
    "student_t": ("student_t", "Student"),
    "poisson": ("poisson", "Poisson"),
    "categorical": ("categorical", "Categorical"),
    "mixed": ("mixed", "Mixed"),
    "regression": ("regression.linear", "Regression"),
    "nonlinear": ("nonlinear.emission", "Nonlinear"),
}


def family(kind: str) -> type[Emission]:
    module, name = _CLASSES[kind]
    return getattr(import_module(f"emcore.families.{module}"), name)
