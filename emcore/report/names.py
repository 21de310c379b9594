"""Users' names for things, cut to fit a plot."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

_CONTEXT = 3  # letters kept before the place where two names part


def shortened(names: Sequence[object], width: int = 32) -> list[str]:
    """Each name in at most `width` printable letters. Names that differ still differ afterwards."""
    texts = ["".join(letter if letter.isprintable() else " " for letter in str(name)) for name in names]
    shown = [_cut(text, width) for text in texts]
    alike = defaultdict(list)
    for position, text in enumerate(shown):
        alike[text].append(position)
    for positions in alike.values():
        group = [texts[position] for position in positions]
        if (start := _in_common(group) - _CONTEXT) > 1:
            rests = [text[start:] for text in group]
            end = _in_common([rest[::-1] for rest in rests]) - _CONTEXT
            rests = shortened([f"…{rest[:-end]}…" if end > 1 else f"…{rest}" for rest in rests], width)
            for position, rest in zip(positions, rests, strict=True):
                shown[position] = rest
    return shown


def among(name: str, names: Sequence[str], width: int = 32) -> str:
    """One column's name, shortened so that it can be told from the others."""
    return shortened([name, *names], width)[0]


def _in_common(texts: list[str]) -> int:
    """How many letters they begin with before they differ; 0 if they never do."""
    return next((n for n, letters in enumerate(zip_longest(*texts)) if len(set(letters)) > 1), 0)


def _cut(text: str, width: int) -> str:
    """Shortened in the middle, since long names mostly differ at one end."""
    head = width // 2
    return text if len(text) <= width else f"{text[:head]}…{text[len(text) - (width - head - 1) :]}"
