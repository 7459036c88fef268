"""A random sample of whole callers, whose size is fixed before anything is scored.

The callers are put in a seeded random order. The sample is the front of that order. A pilot, which sizes a
sample for a precision, is the back of it, and only its numbers of holds are read. So the size never depends
on a cutoff rate, and a guarantee from the sample holds as it does for any corpus.
"""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from turnlab._base import checks, files
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.formats.callers import fold

PILOT_CALLERS = 40
#: Intervals come from resampling callers, which takes about this many.
FEWEST_CALLERS = 30
#: A sample is offered before this many recordings are decoded.
LARGE_ARCHIVE = 1_000
_HOW = "load with sample={'precision': 0.01} (a notebook's load_options)"


@dataclass(frozen=True)
class Precision:
    """A cutoff rate per hold near ``rate``, measured to within ``precision`` either side."""

    precision: float
    rate: float = 0.05
    confidence: float = 0.95
    #: How alike two holds of one caller are in being cut off: the intraclass correlation.
    correlation: float = 0.05

    def callers(self, holds: np.ndarray) -> int:
        """How many callers it takes, if they have as many holds each as those in ``holds``.

        It is the binomial sample size, times the design effect of clusters of unequal size.

        >>> Precision(0.01).callers(np.array([1, 1])), Precision(0.01).callers(np.array([10, 10]))
        (1825, 265)
        """
        z = NormalDist().inv_cdf((1 + self.confidence) / 2)
        independent_holds = self.rate * (1 - self.rate) * (z / self.precision) ** 2
        design_effect = 1 + (np.square(holds).sum() / holds.sum() - 1) * self.correlation
        return max(math.ceil(independent_holds * design_effect / holds.mean()), FEWEST_CALLERS)

    def __str__(self) -> str:
        return f"a cutoff rate near {100 * self.rate:g}% of holds to about ±{100 * self.precision:g}%"


def parse(sample: object) -> int | Precision:
    """The ``sample`` option of ``turnlab.load``, checked."""
    if not isinstance(sample, Mapping):
        if isinstance(sample, bool) or not isinstance(sample, int | np.integer) or sample < 1:
            raise TurnlabError(
                "sample is a number of callers such as 500, or a precision of the cutoff rate such as "
                f"{{'precision': 0.01}}, not {sample!r}."
            )
        return int(sample)
    for name, value in sample.items():
        checks.require_choice(name, "A key of sample", [one.name for one in dataclasses.fields(Precision)])
        is_share = checks.is_number(value) and (0 < value < 1 or (name == "correlation" and value in (0, 1)))
        if not is_share:
            raise TurnlabError(f"The {name} of sample is a share (0.01 means 1%), not {value!r}.")
    if "precision" not in sample:
        raise TurnlabError("sample needs a precision, such as 0.01 for one point either side.")
    wanted = Precision(**{name: float(value) for name, value in sample.items()})
    if wanted.precision > wanted.rate:
        raise TurnlabError(
            f"A precision of {wanted.precision:g} says nothing of a rate of {wanted.rate:g}. It is the "
            "distance either side of the rate, such as 0.01. For a higher rate, give rate too."
        )
    return wanted


def draw(
    callers: Sequence[str], read: Callable[[Collection[str]], Corpus], size: int | Precision, seed: int
) -> Corpus:
    """A sample of the archive whose calls have these ``callers``. ``read`` loads all the calls of some."""
    # A caller's place depends on nobody else, so a larger sample contains a smaller one and reuses its cache.
    order = sorted(set(callers), key=lambda caller: (files.hash_values(seed, fold(caller)), caller))
    facts: dict[str, Any] = {"seed": seed}
    if isinstance(size, Precision):
        pilot = order[-PILOT_CALLERS:]
        holds = _holds_by_caller(read(pilot))
        if not holds.any():
            raise TurnlabError(
                f"A pilot of {counted(len(pilot), 'caller')} has no hold, so it cannot size a sample. "
                "Give sample a number of callers."
            )
        count = size.callers(holds)
        facts |= dataclasses.asdict(size) | {"holds_per_caller": round(float(holds.mean()), 2)}
        sizing = [
            findings.sample_sized(str(size), size.confidence, holds.mean(), len(pilot), size.correlation)
        ]
    else:
        count, sizing = size, []
    chosen = set(order[:count])
    corpus = read(chosen)
    if count >= len(order):
        note = " ".join(map(str, [findings.sample_takes_everybody(len(order), count), *sizing]))
        return dataclasses.replace(corpus, notes=(note, *corpus.notes))
    calls = sum(caller in chosen for caller in callers)
    drawn = findings.random_sample(seed, count, len(order), calls, len(callers))
    note = " ".join(map(str, [drawn, *sizing]))
    facts |= {"callers": count, "of_callers": len(order), "calls": calls, "of_calls": len(callers)}
    # A sample of the first calls of an archive stands for those calls alone.
    facts["of_partial"] = corpus.partial
    return dataclasses.replace(corpus, sample=facts, partial=True, notes=(note, *corpus.notes))


def _holds_by_caller(corpus: Corpus) -> np.ndarray:
    holds = corpus.pauses.loc[corpus.pauses["label"] == "hold", "group"].value_counts()
    return holds.reindex(corpus.calls["group"].unique(), fill_value=0).to_numpy(dtype=float)


def offer_before_loading(recordings: int) -> str | None:
    """What to say before so many audio files are read, if they are a large archive."""
    if recordings < LARGE_ARCHIVE:
        return None
    return (
        f"Reading {recordings:,} audio files, which takes long unless they are cached. A random sample of "
        f"callers is quicker: to measure {Precision(0.01)}, stop now and {_HOW}."
    )


def offer_before_scoring(corpus: Corpus) -> str | None:
    """What to say before a model listens to these calls, if half of the callers or fewer would do."""
    holds = _holds_by_caller(corpus)
    if corpus.sample is not None or not holds.any():
        return None
    wanted = Precision(0.01)
    if (count := wanted.callers(holds)) > len(holds) / 2:
        return None
    return f"About {count:,} of these {len(holds):,} callers would measure {wanted}: to use those, {_HOW}."
