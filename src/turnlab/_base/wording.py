"""Metrics in words, for tables, figures and messages."""

from collections.abc import Iterable, Sequence

_TITLES = {
    "cutoff_rate": "cutoffs per hold",
    "cutoff_turn_rate": "turns with a cutoff",
    "heard_turn_rate": "turns with a cutoff heard",
    "reply_mean": "mean wait for the reply",
    "miss_rate": "missed endpoints",
    "premature_rate": "premature answers",
    "timeout_rate": "answers by timeout",
    "ambiguous_rate": "ambiguous pauses",
    "absorbed_rate": "cutoffs never heard",
    "talk_over_mean": "mean time talking over the caller",
    "recovery_rate": "cutoffs recovered from",
    "unanswered_rate": "ends never answered",
    "latency_mean": "mean latency",
    "latency_p10": "10th percentile latency",
    "latency_p50": "median latency",
    "latency_p90": "90th percentile latency",
    "latency_p95": "95th percentile latency",
}


def title_of(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " "))


def amount(metric: str, value: float, sign: str = "") -> str:
    """A rate as a percentage, and anything else in seconds."""
    return f"{100 * value:{sign}.1f}%" if metric.endswith("_rate") else f"{value:{sign}.2f} s"


def plural(count: int, noun: str) -> str:
    """
    >>> plural(1, "row"), plural(2, "row")
    ('row', 'rows')
    """
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "call"), counted(1200, "hold")
    ('1 call', '1,200 holds')
    """
    return f"{count:,} {plural(count, noun)}"


def joined(parts: Sequence[str]) -> str:
    """
    >>> joined(["a", "b", "c"]), joined(["a"])
    ('a, b and c', 'a')
    """
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def listed(names: Iterable[object], most: int = 5) -> str:
    """
    >>> listed("abc", most=2)
    'a, b and 1 more'
    """
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
