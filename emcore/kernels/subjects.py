"""Between a panel's rows and its subjects. `owners` gives each slot's subject, and -1 for padding."""

from emcore.arrays import Array
from emcore.kernels.compile import kernel


@kernel
def add_by_subject(values: Array, owners: Array, first: int, sums: Array) -> None:
    """`values` is lines × slots, and `sums` lines × the subjects from `first` on."""
    for k in range(len(values)):
        for slot in range(len(owners)):
            if owners[slot] >= 0:
                sums[k, owners[slot] - first] += values[k, slot]


@kernel
def spread_to_rows(by_subject: Array, owners: Array, factors: Array, out: Array) -> None:
    """Each slot gets its subject's values, times its own factor."""
    for k in range(len(out)):
        for slot in range(len(owners)):
            out[k, slot] = by_subject[k, max(owners[slot], 0)] * factors[slot]
