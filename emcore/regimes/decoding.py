"""What a regime says of new rows. Each answer is worked out when it is first read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import Chunk, Rows
from emcore.kernels.kmeans import likeliest
from emcore.kernels.mixture import subtract_peaks
from emcore.regimes.passes import LogDensity, Visit
from emcore.threads import cached


class Entries(NamedTuple):
    """Where series stand at their first rows."""

    fresh: Array  # the probabilities of the components, for a chain that has not begun
    resumed: Mapping[int, Array]  # by the number of a series that has: the probabilities of its states

    def written_into(self, starts: Array) -> Array:
        """A copy of `starts`, states × series."""
        starts = starts.copy()
        for series, probabilities in self.resumed.items():
            starts[:, series] = probabilities
        return starts


class Decoding(ABC):
    """The last axis of each answer is the row, in the order of time. Probabilities are those of the regime's
    `states`. No answer depends on which others were read before it."""

    def __init__(self, rows: Rows, log_density: LogDensity) -> None:
        self.rows, self._log_density, self._peaks = rows, log_density, np.empty(rows.width)

    def relative_density(self, chunk: Chunk, out: Array, keep_peaks: bool = True) -> None:
        """Each row's log-densities less their peak, so that a wild value spoils no other row.

        Only the row terms need the peaks again.
        """
        self._log_density(chunk, out)
        subtract_peaks(out, self._peaks[chunk.span] if keep_peaks else np.empty(chunk.size))

    def _keep_terms(self, chunk: Chunk, relative_terms: Array, out: Array) -> None:
        self.rows.unlay(chunk, relative_terms + self._peaks[chunk.span], out)

    @abstractmethod
    def path(self) -> Array:
        """The likeliest components."""

    @abstractmethod
    def posterior(self) -> Array: ...

    @abstractmethod
    def row_terms(self) -> Array:
        """Each row's log-likelihood, given the rows before it."""

    def filtered(self) -> Array | None:
        """The probabilities given the rows so far. None where rows are independent."""
        return None

    @abstractmethod
    def priors(self) -> Array:
        """The probabilities given the rows before. Where all rows have the same, there is one column."""


class _Found(NamedTuple):
    path: Array
    row_terms: Array
    posterior: Array


class IndependentDecoding(Decoding):
    """Of a mixture, whose one pass gives all the answers. Only the posterior is large enough to leave out."""

    def __init__(
        self,
        rows: Rows,
        log_density: LogDensity,
        components: int,
        infer: Callable[[LogDensity, Visit], object],
        priors: Callable[[], Array],
    ) -> None:
        super().__init__(rows, log_density)
        self._components, self._infer, self._priors = components, infer, priors

    def _pass(self, lines: int) -> _Found:
        rows = self.rows
        found = _Found(np.empty(rows.count, np.int64), np.empty(rows.count), np.empty((lines, rows.count)))

        def keep(chunk: Chunk, posterior: Array, row_terms: Array) -> None:
            rows.unlay(chunk, likeliest(posterior), found.path)
            self._keep_terms(chunk, row_terms, found.row_terms)
            if lines:
                rows.unlay(chunk, posterior, found.posterior)

        self._infer(self.relative_density, keep)
        return found

    @cached
    def _whole(self) -> _Found:
        return self._pass(self._components)

    @cached
    def _least(self) -> _Found:
        return self._whole if "_whole" in vars(self) or len(self.rows.chunks) == 1 else self._pass(0)

    def path(self) -> Array:
        return self._least.path

    def posterior(self) -> Array:
        return self._whole.posterior

    def row_terms(self) -> Array:
        return self._least.row_terms

    def priors(self) -> Array:
        return self._priors()[:, : self.rows.count]
