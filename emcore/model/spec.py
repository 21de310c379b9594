"""The spec of a whole model: a family's fields, the number of components, and the switching."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from emcore.families.base.family import Family
from emcore.families.registry import families
from emcore.regimes.spec import Switching, SwitchingType
from emcore.spec import Count, as_list, distinct, expecting, one_of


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

    @property
    def sizes(self) -> list[int]:
        """The numbers of components to choose among."""
        return sorted(as_list(self.components))

    @property
    def switches(self) -> Switching:
        """`switching`, or its default."""
        return self.switching or Switching(type="iid")


MODELS: dict[str, type[ModelSpec]] = {
    name: create_model(f"{family.__name__}Model", __base__=(family, ModelSpec), __module__=__name__)  # type: ignore[arg-type]
    for name, family in families().items()
}
globals().update({model.__name__: model for model in MODELS.values()})  # where pickle looks for them

if TYPE_CHECKING:
    AnyModel = ModelSpec
else:
    AnyModel = one_of(MODELS)
