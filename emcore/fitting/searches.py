"""The whole searches of a selection. Each depends on its candidate alone, so they may run side by side."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from emcore.errors import FitError
from emcore.fitting import tasks
from emcore.model.model import Model
from emcore.search.journal import Journal
from emcore.search.search import Finding, Search
from emcore.search.settings import Settings


@dataclass(frozen=True)
class _Task:
    models: Sequence[Model]
    settings: Settings

    def __call__(self, number: int) -> Finding | FitError:
        try:
            journal = Journal(tasks.pulse, str, None)
            return Search(self.models[number], replace(self.settings, journal=journal)).run()
        except FitError as error:
            return error


@dataclass(frozen=True)
class Searches:
    models: Sequence[Model]
    settings: Settings
    _found: dict[int, Finding | FitError] = field(default_factory=dict)

    def run(self, search: Search, waiting: Sequence[int]) -> Finding:
        """That of the first waiting candidate. Under a mapper, the others are searched along with it."""
        mapper, first = tasks.mapper(), waiting[0]
        if mapper is None or (len(waiting) == 1 and first not in self._found):
            return search.run()

        def elsewhere() -> Finding:
            if first not in self._found:
                self._search(mapper, [i for i in waiting if i not in self._found])
            if isinstance(found := self._found.pop(first), FitError):
                raise found
            return found

        return search.run(elsewhere)

    def _search(self, mapper: tasks.Mapper, numbers: Sequence[int]) -> None:
        journal, models = self.settings.journal, [self.models[i] for i in numbers]
        task = _Task(models, replace(self.settings, journal=None))  # type: ignore[arg-type]
        answers = mapper(task, range(len(models)))
        with closing(answers), tasks.pulsing(lambda: journal.beat(models[0].components)):
            self._found.update(zip(numbers, answers, strict=True))
