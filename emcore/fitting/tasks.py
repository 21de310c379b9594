"""Independent tasks of one fit, such as folds and replicates. All go through one `Mapper`.

A task is a picklable function of its number. Its answer depends on nothing else, so it may run anywhere.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from threading import Event
from typing import Any, TypeVar

from emcore import threads
from emcore.search.journal import Journal

Answer = TypeVar("Answer")
Mapper = Callable[[Callable[[int], Any], Sequence[int]], Generator[Any, None, None]]
"""Yields a task's answers for these numbers, in their order. It is closed once no more are wanted."""

_PULSE_SECONDS = 0.1

_mapper: ContextVar[Mapper | None] = ContextVar("mapper", default=None)
_pulse: ContextVar[Callable[[], None]] = ContextVar("pulse", default=lambda: None)


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def mapped_by(mapper: Mapper) -> Iterator[None]:
    """Send the tasks of the fits in this block through `mapper`."""
    with _holding(_mapper, mapper):
        yield


def mapper() -> Mapper | None:
    """The mapper that `mapped_by` has set, if any."""
    return _mapper.get()


@contextmanager
def pulsing(sign_of_life: Callable[[], None]) -> Iterator[None]:
    """Within this block, `pulse` calls `sign_of_life`."""
    with _holding(_pulse, sign_of_life):
        yield


def pulse(_: object = None) -> None:
    """A sign of life from a task, or from a mapper that waits. It raises if the fit is to end."""
    _pulse.get()()


def in_turn(task: Callable[[int], Answer], numbers: Sequence[int]) -> Generator[Answer, None, None]:
    """One task at a time, with all the threads."""
    for number in numbers:
        with _holding(_mapper, None):  # the tasks of a task stay where it runs
            answer = task(number)
        yield answer


def side_by_side(task: Callable[[int], Answer], numbers: Sequence[int]) -> Generator[Answer, None, None]:
    """A task on each thread. The caller's own thread only waits, so that its callback runs nowhere else."""
    waiting, begun, unwanted = deque(numbers), deque[Future[Answer]](), Event()

    def end_if_unwanted() -> None:
        if unwanted.is_set():
            raise CancelledError

    def run(number: int) -> Answer:
        with threads.using(1), pulsing(end_if_unwanted):
            return task(number)

    with ThreadPoolExecutor(max_workers=1024) as executor, ExitStack() as at_the_end:
        at_the_end.callback(unwanted.set)
        while waiting or begun:
            running = [own for own in begun if not own.done()]
            if begun and begun[0] not in running:
                yield begun.popleft().result()
            elif waiting and len(running) < threads.allowed():
                begun.append(executor.submit(run, waiting.popleft()))
            elif not wait(running, _PULSE_SECONDS, FIRST_COMPLETED).done:
                pulse()


def gathered(
    task: Callable[[int], Answer],
    count: int,
    journal: Journal,
    local: Mapper,
    report: Callable[[int, Answer | None], None],
    enough: Callable[[Sequence[Answer]], bool] = lambda _: False,
) -> list[Answer]:
    """The answers for 0, 1, ... up to `count`, or until there are `enough`. A checkpoint holds those so far.

    `local` is the mapper, unless `mapped_by` has set another. `report` gets each number and its answer, and
    before that None as a sign of life.
    """
    answers: Iterator[Answer] | None = None  # begun at the first step, which knows where a checkpoint ended

    def step(done: list[Answer]) -> list[Answer] | None:
        nonlocal answers
        if (number := len(done)) == count or enough(done):
            return None
        if answers is None:
            answers = at_the_end.enter_context(closing((mapper() or local)(task, range(number, count))))
        with pulsing(lambda: report(number, None)):
            answer = next(answers)
        report(number, answer)
        return [*done, answer]

    with ExitStack() as at_the_end:
        return journal.loop([], step)
