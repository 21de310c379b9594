"""Rewrites the list of `emcore.fitting.ahead`. The cache must be full, as after `emcore.warm_up()`."""

import itertools
import json
import multiprocessing

import emcore
from emcore.families.registry import families
from emcore.fitting.ahead import SIGNATURES, kind_of, to_json
from emcore.fitting.warm import example_table
from emcore.kernels.compile import Kernel


def entry(kernel, signature):
    name = f"{kernel.py_func.__module__}:{kernel.py_func.__name__}"
    return json.dumps({"kernel": name, "arguments": to_json(signature)})


def loaded_by(model):
    """In order: the entries that a fit needs, or with no model, that `warm_up` does."""
    entries, load = [], Kernel.compile

    def record(kernel, signature):
        entries.append(entry(kernel, signature))
        return load(kernel, signature)

    Kernel.compile = record
    if model is None:
        emcore.warm_up()
    else:
        emcore.fit(example_table(), model, max_iterations=30, standard_errors=True, threads=1)
    return entries


def usual_models():
    for name, family in families().items():
        for example, regime in itertools.product(family.examples[:1], ("iid", "markov")):
            fields = {field: value for field, value in example.items() if field != "solver"}
            yield {"type": name, "components": 2} | fields | {"switching": {"type": regime}}
    yield {"type": "state_space", "states": 1, "columns": ["y", "u"]}


def main():
    models = list(usual_models())
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:  # each starts with none
        *needs, everything = pool.map(loaded_by, [*models, None], chunksize=1)
    with SIGNATURES.open("w") as file:
        for line in dict.fromkeys([*needs[0], *everything]):
            kinds = [kind_of(model) for model, own in zip(models, needs, strict=True) if line in own]
            print(json.dumps(json.loads(line) | {"for": kinds}), file=file)


if __name__ == "__main__":
    main()
