"""Findings about how a run was made: which calls it used, how its detectors ran, and a benchmark's gaps."""

from turnlab._base.findings import finding
from turnlab._base.wording import counted


@finding("note")
def partial_run(calls: int) -> str:
    return f"This run is partial: it used only {calls:,} of the calls, so the gate will not pass it."


@finding("caution")
def detector_fell_back(detector: str, reason: str) -> str:
    return f"{detector} needs both channels, but {reason}. It may do better on recordings that have both."


@finding("note")
def detector_drift(detector: str, change: str) -> str:
    return f"{detector} was run again after the other detectors, to see whether its scores vary: {change}."


@finding("note")
def detector_note(detector: str, note: str) -> str:
    return f"{detector}: {note}"


@finding("caution")
def partial_benchmark() -> str:
    return (
        "Only some of the benchmark's cases were scored. These figures cannot be compared with published "
        "ones, and the suite leaves this run out."
    )


@finding("note")
def model_not_scored(model: str, subsets: tuple[str, ...], reason: str) -> str:
    where = f" on {' or '.join(subsets)}" if subsets else ""
    return f"Not scored{where}: {reason}"


@finding("note")
def long_wait_left_out(calls: int) -> str:
    return f"the metrics leave out {counted(calls, 'call')} served with the long wait"


@finding("note")
def health_not_checked() -> str:
    return "the run did not check its recordings' health"


@finding("note")
def mix_changed(column: str, value: object, share: float, baseline_share: float) -> str:
    return f"the mix changed: {column} {value} is {share:.0%} of the turns, and was {baseline_share:.0%}"
