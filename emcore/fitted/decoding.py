"""Which component each row came from, in a mixture or along a chain."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk
from emcore.kernels.kmeans import likeliest
from emcore.kernels.mixture import subtract_peaks
from emcore.model.model import Model
from emcore.regimes.base import LogDensity
from emcore.regimes.markov import Chain


class Decoding(NamedTuple):
    path: Array  # by row; the rest are by slot
    posterior: Array
    row_terms: Array
    filtered: Array | None
    priors: Callable[[], Array]


def _relative_density(model: Model, parameters: Parameters) -> tuple[LogDensity, Array]:
    """Log-densities less each row's largest, and the array by slot that receives those."""
    rows, prepared = model.rows, model.emission.prepare(parameters)
    peaks = np.empty(rows.width)

    def fill(chunk: Chunk, out: Array) -> None:
        model.emission.log_density(prepared, chunk, out)
        if rows.counted is not None:
            out[:, rows.counted[chunk.span] == 0] = 0.0
        subtract_peaks(out, peaks[chunk.span])

    return fill, peaks


def decode_mixture(model: Model, parameters: Parameters) -> Decoding:
    fill, row_terms = _relative_density(model, parameters)
    posterior = np.empty((model.components, model.rows.width))

    def keep(chunk: Chunk, own: Array, terms: Array) -> None:
        posterior[:, chunk.span] = own
        row_terms[chunk.span] += terms

    model.regime.infer(parameters, model.components, fill, keep)
    path = likeliest(posterior)[model.rows.slots].astype(np.int64)
    return Decoding(path, posterior, row_terms, None, lambda: model.regime.priors(parameters))


def decode_chain(model: Model, chain: Chain, parameters: Parameters, entries: Array) -> Decoding:
    """`entries` (components × series) go into the density of each first row, under a uniform `initial`."""
    rows, components = model.rows, model.components
    fill, row_terms = _relative_density(model, parameters)
    densities, posterior = np.empty((components, rows.width)), np.empty((components, rows.width))
    uniform = np.full(components, 1 / components)
    firsts, offsets = np.asarray(rows.slots)[rows.opens], np.log(entries * components)

    def density(chunk: Chunk, out: Array) -> None:
        fill(chunk, out)
        inside = (firsts >= chunk.start) & (firsts < chunk.stop)
        out[:, firsts[inside] - chunk.start] += offsets[:, inside]
        densities[:, chunk.span] = out

    def keep(chunk: Chunk, smoothed: Array, terms: Array) -> None:
        posterior[:, chunk.span] = smoothed
        row_terms[chunk.span] += terms

    def priors() -> Array:
        predicted = chain.priors(parameters)
        predicted[:, firsts] = entries
        return predicted

    chain.infer_from(uniform, parameters, density, keep)
    path = chain.likeliest_path(uniform, parameters, densities)
    return Decoding(path, posterior, row_terms, chain.filtered(), priors)
