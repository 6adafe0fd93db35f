"""What every benchmark shares: interleaved sampling, and the row it reports."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Trial = Callable[[], float]
"""Does the thing once and returns its cost, so that it can leave its own set-up out."""


class Samples(NamedTuple):
    """One cost per round on each side, in the same order."""

    work: Sequence[float]
    baseline: Sequence[float]


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    target: float | None
    """The highest acceptable ratio. None for a row that is shown only for comparison."""
    samples: Samples
    unit: str = "s"
    notes: Sequence[str] = ()

    @property
    def ratios(self) -> list[float]:
        """Per round, so that load which comes and goes touches both sides of a ratio."""
        return [work / baseline for work, baseline in zip(*self.samples, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def spread(self) -> tuple[float, float]:
        return min(self.ratios), max(self.ratios)

    @property
    def met(self) -> bool:
        return self.target is None or self.ratio <= self.target


def timed(action: Callable[[], object]) -> Trial:
    """The trial whose cost is the wall-clock seconds that `action` takes."""

    def trial() -> float:
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    return trial


def interleaved(work: Trial, baseline: Trial, rounds: int) -> Samples:
    """Sample both sides in turn. They swap places each round, so neither always runs warmer."""
    of_work: list[float] = []
    of_baseline: list[float] = []
    turns = [(baseline, of_baseline), (work, of_work)]
    for _ in range(rounds):
        for trial, costs in turns:
            costs.append(trial())
        turns.reverse()
    return Samples(of_work, of_baseline)
