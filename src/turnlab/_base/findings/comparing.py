"""Findings about a comparison of two settings, runs or folders of calls. A ``side`` is one of the two."""

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed, title_of


@finding("caution")
def prediction_missed(metrics: list[str]) -> str:
    return (
        f"The new calls are far from the prediction in: {listed(map(title_of, metrics))}. Is the exported "
        "file deployed, and did it answer these calls? Check that first: the production notebook shows the "
        "setting that the logs state. If it is deployed, run frontier again on the new calls."
    )


@finding("caution")
def same_setting_logged(setting: str) -> str:
    return (
        f"The logs of both sides state the same setting ({setting}). If you meant to change it, the change "
        "was not deployed when the candidate's calls were made."
    )


@finding("caution")
def mix_changed(columns: list[str]) -> str:
    return (
        f"The two sides have a different mix of calls, by {' and '.join(columns)}. That alone can change the "
        "totals, so rely on the result for each slice."
    )


@finding("caution")
def worse_in_slices(metric: str, slices: list[str]) -> str:
    return f"The total hides that the candidate is worse in {title_of(metric)} for: {listed(slices)}."


@finding("caution")
def only_heard_cutoffs() -> str:
    return (
        "These figures come from the recordings, which show only the cutoffs that callers heard. To count "
        "the others, and to measure the wait for a decision, put each bot's logs beside its recordings."
    )


@finding("note")
def long_holds_left_out(seconds: float, baseline: int, candidate: int) -> str:
    return (
        f"Cutoffs are compared in holds of up to {seconds:.1f} s. The quicker bot had started to speak by "
        "then, so its calls cannot show the longer holds: a caller who hears the bot often gives up. Longer "
        f"holds ({baseline:,} in the baseline and {candidate:,} in the candidate) count only among the "
        "cutoffs heard."
    )


@finding("note")
def proposed_setting_not_used(side: str) -> str:
    return (
        f"The {side} is a run that proposes a setting, so the bot recorded in its calls is compared instead. "
        "To include that bot's logged decisions, give the folder of its calls."
    )


@finding("note")
def side_is_replayed(side: str) -> str:
    return (
        f"The {side}'s cutoffs and latency come from a replay of its run's setting. Its cutoffs heard and "
        "its wait for the reply come from the bot in its recordings."
    )


@finding("note")
def long_wait_calls_left_out(side: str, calls: int) -> str:
    return (
        f"Left out of the {side}: {counted(calls, 'call')} that the export deliberately answered with a long "
        "wait, and not with the setting."
    )


@finding("note")
def calls_on_both_sides(calls: int) -> str:
    return f"Left out of both sides, because both have them: {counted(calls, 'call')}."


@finding("note")
def side_has_no_logs(side: str) -> str:
    return f"No log of the bot's decisions could be read for the {side}."


@finding("note")
def logs_not_used(side: str, reason: str) -> str:
    return f"The {side} is judged without its logs. {reason}"


@finding("note")
def logs_incomplete(side: str, omissions: str) -> str:
    return f"The {side}'s logs do not cover everything. {omissions}"
