"""The spec of a whole model: a family's fields, the number of components, and the switching."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, create_model, field_validator

from emcore.errors import InputError
from emcore.families.base.family import Family
from emcore.families.registry import families
from emcore.families.regression.family import LINEAR, RESPONSES
from emcore.model.with_subcomponents import WithSubcomponents
from emcore.regimes.spec import Switching, SwitchingType
from emcore.spec import Count, as_list, distinct, expecting


def _switching_object(given: Any) -> Any:
    return {"type": given} if isinstance(given, str) else given


class ModelSpec(Family):
    """What a model has besides its family's fields. Each model's class derives from this and its family."""

    components: Annotated[
        Count | Annotated[list[Count], Field(min_length=1), AfterValidator(distinct)],
        expecting("a whole number from 1 up, or a list of them without repeats"),
    ]
    switching: Annotated[
        Switching | None,
        BeforeValidator(_switching_object, json_schema_input_type=SwitchingType | Switching | None),
    ] = None
    subcomponents: Count | None = None
    """Makes each component of a chain or a panel a mixture of this many."""

    @classmethod
    def refuse_unknown(cls, given: Any) -> Any:
        is_misplaced = isinstance(given, Mapping) and "target" in given and "target" not in cls.model_fields
        if is_misplaced and (family := given.get("type")) in (*LINEAR, *RESPONSES):
            remedy = f'For a regression, write "type": "regression", "family": "{family}".'
            raise InputError(f"The type {family!r} fits `columns`, and has no `target`. {remedy}", "target")
        return super().refuse_unknown(given)

    @field_validator("subcomponents")
    @classmethod
    def _several(cls, count: int | None, info: ValidationInfo) -> int | None:
        if count in (None, 1):
            return None
        if not ((switching := info.data.get("switching")) and switching.regime.sequential):
            raise InputError(
                "`subcomponents` needs the switching 'markov' or 'panel'. A mixture of mixtures is just a "
                "mixture with more components."
            )
        return count

    @property
    def full_name(self) -> str:
        regime = self.switches.regime
        name = f"{self.name(False)} on a panel" if regime.grouped else self.name(regime.sequential)
        return name + (f" with {self.subcomponents} subcomponents" if self.subcomponents else "")

    @property
    def sizes(self) -> list[int]:
        """The numbers of components to choose among."""
        return sorted(as_list(self.components))

    @property
    def switches(self) -> Switching:
        """`switching`, or its default."""
        return self.switching or Switching(type="iid")


def _model_of(family: type[Family]) -> type[ModelSpec]:
    bases: Any = WithSubcomponents, family, ModelSpec
    return create_model(f"{family.__name__}Model", __base__=bases, __module__=__name__)


MODELS: dict[str, type[ModelSpec]] = {name: _model_of(family) for name, family in families().items()}
globals().update({model.__name__: model for model in MODELS.values()})  # where pickle looks for them
