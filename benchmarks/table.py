"""The rows of the benchmark, and the lines of Markdown that they yield."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

HEADER = "| work | emservice | against | ratio | target | met | notes |\n" + "| --- " * 7 + "|"
USUAL_TARGET = 2


@dataclass(frozen=True)
class Line:
    ours: str
    against: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    notes: str = ""

    def markdown(self, work):
        verdict = "" if self.met is None else "yes" if self.met else "**no**"
        return (
            f"| {' | '.join((work, self.ours, self.against, self.ratio, self.target, verdict, self.notes))} |"
        )


class Row(NamedTuple):
    name: str
    measure: Callable[[float], Iterable[Line]]  # takes the share of the rows to use


class Group(NamedTuple):
    title: str
    rows: list[Row]


class Rival(NamedTuple):
    """A peer's time, and whether our answer stands up beside its own."""

    name: str
    seconds: float
    sound: bool = True
    notes: str = ""


class Unavailable(Exception):
    """A peer is not installed, or gave up."""


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.{0 if seconds / size >= 100 else 1 if seconds / size >= 10 else 2}f} {unit}"


def megabytes(size):
    return f"{size / 1e6:.1f} MB"


def count(rows):
    return f"{rows / 1e6:g}M" if rows >= 1e6 else f"{rows / 1e3:g}k" if rows >= 1e4 else str(rows)


def faster(seconds, rival, target=USUAL_TARGET, remarks=()):
    ratio = rival.seconds / seconds
    return Line(
        duration(seconds),
        f"{rival.name} {duration(rival.seconds)}",
        f"{ratio:.{2 if ratio < 3 else 1}f}×",
        f"≥ {target}×",
        bool(rival.sound and ratio >= target),
        "; ".join(filter(None, (rival.notes, *remarks))),
    )


def judged(fit, seconds, log_likelihood):
    """The fields of a `Rival` for a peer's whole fit. Its time counts only if we end at least as high."""
    gain = float(fit.log_likelihood - log_likelihood)
    where = (
        f"{abs(gain):.2f} {'lower' if gain > 0 else 'higher'}" if abs(gain) > 0.01 else "at the same maximum"
    )
    return seconds, gain > -0.01, f"the peer ends {where}"


def at_most(ours, other, name, limit, show=duration, notes="", sound=True):
    met = bool(sound and ours <= limit * other)
    return Line(show(ours), f"{name} {show(other)}", f"{ours / other:.2f}", f"≤ {limit:.3g}", met, notes)


def beside_peers(seconds, peers, targets=None):
    """A line for each peer that has a target of its own, and one for the fastest.

    `peers` maps a name to a function that gives the fields of its `Rival` after the name.
    """
    rivals, remarks, targets = [], {}, targets or {}
    for name, measure in peers.items():
        try:
            rivals.append(Rival(name, *measure()))
            remarks[name] = f"{name} {duration(rivals[-1].seconds)}{'' if rivals[-1].sound else ' (differs)'}"
        except ImportError:
            remarks[name] = f"{name} is not installed"
        except Unavailable as reason:
            remarks[name] = f"{name} {reason}"
    if not rivals:
        return [Line(duration(seconds), notes="; ".join(remarks.values()))]
    fastest = min(rivals, key=lambda rival: rival.seconds)
    shown = [rival for rival in rivals if rival.name in targets or rival is fastest]
    others = [text for name, text in remarks.items() if name not in {rival.name for rival in shown}]
    return [
        faster(seconds, rival, targets.get(rival.name, USUAL_TARGET), others if rival is fastest else ())
        for rival in shown
    ]
