"""The one driver: iteration, acceleration, stopping and progress, against `expect` and `maximize`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.driver import accelerate, stopping
from emcore.driver.steering import Steering


class Problem(ABC):
    """A latent-variable model, as the driver sees it."""

    unpack_is_valid = True
    """Whether every vector unpacks to valid parameters. If not, an extrapolation must pass an M-step."""
    numerical_errors: tuple[type[Exception], ...] = (np.linalg.LinAlgError, FloatingPointError, OverflowError)
    """What the two steps may raise at an extrapolated point. Any other exception ends the fit."""

    @abstractmethod
    def expect(self, parameters: Any) -> tuple[Any, float]: ...

    @abstractmethod
    def maximize(self, statistics: Any, parameters: Any) -> Any: ...

    @abstractmethod
    def pack(self, parameters: Any) -> Array: ...

    @abstractmethod
    def unpack(self, vector: Array) -> Any: ...

    def score(self, statistics: Any, parameters: Any, vector: Array) -> Array | None:
        """The log-likelihood's gradient at the packed `vector`, if the problem knows it."""
        return None

    def retries(self, statistics: Any, parameters: Any) -> Iterator[Any]:
        """Ever more cautious steps, where `maximize` takes a Newton step that may overshoot."""
        return iter(())

    def slack(self, statistics: Any, parameters: Any) -> float:
        """What a full M-step would gain, where `maximize` takes a partial one."""
        return 0.0

    def escapes(self, statistics: Any, parameters: Any, log_likelihood: float) -> Iterator[Any]:
        """Parameters to try before stopping, in case these lie on a saddle or stick to a boundary."""
        return iter(())

    def rounding(self, parameters: Any, log_likelihood: float) -> float:
        """How much a correct step may lose by rounding alone."""
        return 1e-9 * max(1.0, abs(log_likelihood))


@dataclass(frozen=True)
class Rule:
    tolerance: float
    max_iterations: int
    acceleration: str | None = None
    only_when_slow: bool = False
    plain_at_first: int = 0  # iterations, if acceleration is only for slow runs

    @classmethod
    def of(cls, steering: Steering, solver: str = "auto") -> "Rule":
        """`auto` accelerates the solvers `auto` and `aa-do-em` once they prove slow, and no others."""
        automatic = {"auto": "auto", "aa-do-em": "anderson"}.get(solver)
        method = {"auto": automatic, "none": None}.get(steering.acceleration, steering.acceleration)
        return cls(steering.tolerance, steering.max_iterations, method, steering.acceleration == "auto")


@dataclass
class Run:
    """All the state of one climb. Statistics are not part of it: they follow from the parameters."""

    parameters: Any
    trace: list[float] = field(default_factory=list)
    converged: bool = False
    fell_to: float | None = None  # the log-likelihood after a step that failed, which ended the run
    e_steps: int = 0
    earlier: list[Any] = field(default_factory=list)  # the parameters before the last plain steps
    memory: accelerate.Memory | None = None  # the accelerator's, while it is on
    plain_steps: int = 0  # in a row, up to now
    next_check: int = 0  # the iteration before which the costly checks are not repeated

    @property
    def iterations(self) -> int:
        return len(self.trace) - 1

    @property
    def log_likelihood(self) -> float:
        return self.trace[-1]

    @property
    def ended(self) -> bool:
        return self.converged or self.fell_to is not None

    @property
    def stop_reason(self) -> str:
        return "converged" if self.converged else "max_iterations" if self.fell_to is None else "failed_step"


class Driver:
    def __init__(self, problem: Problem, rule: Rule, run: Run) -> None:
        self.problem, self.rule, self.run = problem, rule, run
        self.statistics, log_likelihood = problem.expect(run.parameters)
        if not run.trace:
            run.trace.append(log_likelihood if isfinite(log_likelihood) else -np.inf)
            run.e_steps = 1

    def climb(self, after_iteration: Callable[[], None]) -> None:
        run = self.run
        while not run.ended and run.iterations < self.rule.max_iterations and isfinite(run.log_likelihood):
            self._iterate()
            if run.fell_to is None:
                after_iteration()

    def _iterate(self) -> None:
        run, rule = self.run, self.rule
        mapped = self.problem.maximize(self.statistics, run.parameters)
        if run.memory is None and rule.acceleration:
            slow = run.iterations >= rule.plain_at_first and stopping.is_slow(run.trace, rule.tolerance)
            run.memory = {} if slow or not rule.only_when_slow else None
        settled = run.memory is not None and stopping.accelerated_steps_settled(run.trace, rule.tolerance)
        checking = rule.tolerance > 0 and run.iterations >= run.next_check
        if run.memory is not None and not (settled and checking) and self._extrapolate(run.memory, mapped):
            return
        moved = self._plain_step(mapped)
        if run.ended:
            return
        if rule.tolerance > 0 and (checking or not moved) and self._looks_converged(settled):
            run.converged = self._confirm(moved)

    def _evaluate(self, parameters: Any) -> tuple[Any, float]:
        self.run.e_steps += 1
        return self.problem.expect(parameters)

    def _accept(self, parameters: Any, statistics: Any, log_likelihood: float) -> None:
        self.run.parameters, self.statistics = parameters, statistics
        self.run.trace.append(log_likelihood)

    def _plain_step(self, mapped: Any) -> bool:
        """Returns whether the parameters moved."""
        run = self.run
        run.earlier, run.plain_steps = [*run.earlier[-1:], run.parameters], run.plain_steps + 1
        statistics, log_likelihood = self._evaluate(mapped)
        enough = run.log_likelihood - stopping.rounding_noise(run.log_likelihood)
        if not enough <= log_likelihood < np.inf:
            for mapped in self.problem.retries(self.statistics, run.parameters):
                statistics, log_likelihood = self._evaluate(mapped)
                if enough <= log_likelihood < np.inf:
                    break
        if log_likelihood >= run.log_likelihood and isfinite(log_likelihood):
            self._accept(mapped, statistics, log_likelihood)
            return True
        loss = run.log_likelihood - log_likelihood
        if 0 < loss <= stopping.rounding_noise(run.log_likelihood):
            self._accept(mapped, statistics, run.log_likelihood)  # equal as far as float64 can tell
            return True
        if 0 < loss <= self.problem.rounding(run.parameters, run.log_likelihood):
            run.trace.append(run.log_likelihood)
        else:
            run.fell_to = log_likelihood
        return False

    def _propose(self, memory: accelerate.Memory, current: Array, mapped: Array) -> Array | None:
        if self.rule.acceleration in accelerate.METHODS:
            return accelerate.METHODS[self.rule.acceleration](memory, current, mapped)
        score = self.problem.score(self.statistics, self.run.parameters, current)
        if score is None:
            return accelerate.squarem(memory, current, mapped)
        return accelerate.quasi_newton(memory, current, mapped, score)

    def _extrapolate(self, memory: accelerate.Memory, mapped: Any) -> bool:
        problem, run = self.problem, self.run
        current, image = problem.pack(run.parameters), problem.pack(mapped)
        if (
            not np.isfinite(image - current).all()
            or (proposal := self._propose(memory, current, image)) is None
        ):
            return False
        try:
            parameters = problem.unpack(proposal)
            statistics, log_likelihood = self._evaluate(parameters)
            # A plain step would gain about what the last one did, and the proposal must do no worse.
            bar = run.log_likelihood + (run.trace[-1] - run.trace[-2] if run.plain_steps else 0.0) / 2
            if isfinite(log_likelihood) and not (log_likelihood > bar and problem.unpack_is_valid):
                parameters = problem.maximize(statistics, parameters)
                statistics, log_likelihood = self._evaluate(parameters)
        except problem.numerical_errors:  # an extrapolation may land anywhere
            accelerate.rejected(memory)
            return False
        if not (log_likelihood > bar and isfinite(log_likelihood)):
            accelerate.rejected(memory)
            return False
        self._accept(parameters, statistics, log_likelihood)
        run.plain_steps = 0
        return True

    def _looks_converged(self, settled: bool) -> bool:
        run, tolerance = self.run, self.rule.tolerance
        if stopping.is_still(run.trace, tolerance):
            return True
        if run.memory is not None:
            if settled:
                run.memory.pop("origin", None)  # this plain step was not the accelerator's
                run.next_check = run.iterations + 2
            return settled and run.trace[-1] - run.trace[-2] < tolerance / 500
        return (
            run.plain_steps >= 3
            and stopping.plain_steps_settled(run.trace, tolerance)
            and self._steps_shrink()
        )

    def _steps_shrink(self) -> bool:
        first, second, third = (
            self.problem.pack(point) for point in (*self.run.earlier, self.run.parameters)
        )
        return not np.linalg.norm(third - second) > np.linalg.norm(second - first)

    def _confirm(self, moved: bool) -> bool:
        problem, run = self.problem, self.run
        if moved and problem.slack(self.statistics, run.parameters) > self.rule.tolerance / 10:
            run.next_check = run.iterations + 3 + run.iterations // 10
            return False
        for escape in problem.escapes(self.statistics, run.parameters, run.log_likelihood):
            statistics, log_likelihood = self._evaluate(escape)
            if log_likelihood > run.log_likelihood + self.rule.tolerance / 100:
                run.trace.pop()  # the escape completes this iteration
                self._accept(escape, statistics, log_likelihood)
                run.plain_steps, run.memory = 0, None
                return False
        return True
