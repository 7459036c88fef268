"""What laying an agent's logs over its recordings left out, or had to assume."""

from collections.abc import Mapping, Sequence

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed


def _with_reasons(reasons: Mapping[str, int], total: str) -> str:
    why = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
    return f"{sum(reasons.values()):,} of {total} could not be judged: {why}."


@finding("caution")
def calls_not_judged(reasons: Mapping[str, int], calls: int) -> str:
    return _with_reasons(reasons, counted(calls, "call"))


@finding("note")
def turns_not_judged(reasons: Mapping[str, int], turns: int) -> str:
    return _with_reasons(reasons, counted(turns, "turn"))


@finding("blocker")
def logs_disagree(stated: float, measured: float, ends: int) -> str:
    return (
        f"The logs and the recordings disagree, so there is no answer. Over {counted(ends, 'turn')}, the "
        f"logs state a mean wait of {stated:.2f} s, and on the recordings the same decisions come after "
        f"{measured:.2f} s. Either the logs stamp the end of speech at another moment than it happened, or "
        "the labels put it elsewhere than the agent heard it. Look the labels over with the corpus notebook."
    )


@finding("caution")
def only_long_wait_calls() -> str:
    return "Every call was served with the long wait, so nothing here measures the setting."


@finding("note")
def scores_not_placed() -> str:
    return "No logged probability falls in a pause of these calls. Check that their records name the call."


@finding("note")
def holds_without_score(count: int, holds: int) -> str:
    return (
        f"{count:,} of {counted(holds, 'hold')} have no logged probability. On the logged model's frontier, "
        "only the timeout can cut them off. That flatters the model if it did score them."
    )


@finding("note")
def ends_without_score(count: int, ends: int) -> str:
    return (
        f"{count:,} of {counted(ends, 'end')} have no logged probability. On the logged model's frontier, "
        "they wait for the timeout."
    )


@finding("note")
def flux_confidences_hidden(holds: int) -> str:
    return (
        f"Flux's confidences stop where it cut off {counted(holds, 'hold')}. On the logged model's frontier "
        "they count as 1 from then on, so a higher threshold may do better than is shown."
    )


@finding("note")
def logs_without_call(names: Sequence[str], logs: int) -> str:
    return (
        f"{len(names):,} of {counted(logs, 'log')} belong to no call in this corpus: {listed(names, most=3)}."
    )


@finding("note")
def logs_set_aside(names: Sequence[str], logs: int) -> str:
    return (
        f"{len(names):,} of {counted(logs, 'log')} were set aside, because the same call has a more exact "
        f"kind of log: {listed(names, most=3)}."
    )


@finding("note")
def clock_unchecked(count: int, of: int) -> str:
    return f"In {count:,} of {counted(of, 'call')}, the log has no speech to check its clock against."


@finding("note")
def clock_skewed(count: int, of: int, seconds: float) -> str:
    return (
        f"In {count:,} of {counted(of, 'call')}, the logged speech is steadily more than {seconds:g} s away "
        "from the recorded speech, which shifts the measured delays."
    )


@finding("note")
def clock_from_speech(count: int, of: int) -> str:
    return (
        f"In {count:,} of {counted(of, 'call')}, the log was lined up with the recording by its speech. If "
        "the runtime always hears speech late, that lag is not in these figures."
    )


@finding("note")
def clock_steps(count: int, of: int) -> str:
    return (
        f"In {count:,} of {counted(of, 'call')}, the recording gains or loses time against the log, so the "
        "two were lined up turn by turn."
    )


@finding("note")
def ends_never_committed(count: int, of: int, charged: float) -> str:
    return f"After {count:,} of {counted(of, 'turn')}, the agent never decided. Each counts as {charged:g} s."


@finding("caution")
def detector_failed(failures: int, decisions: int) -> str:
    return (
        f"The detector gave no score in {failures:,} of {counted(decisions, 'decision')}. The agent then "
        "waits for its timeout, so it was slower than the setting that was measured."
    )


@finding("caution")
def settings_mixed(turns_by_setting: Mapping[str, int]) -> str:
    uses = [f"{setting} ({counted(turns, 'turn')})" for setting, turns in turns_by_setting.items()]
    return f"The logs show {len(uses)} settings, and the results mix them. Most used: {'; '.join(uses[:3])}."


@finding("note")
def long_wait_calls(count: int, calls: int, cutoffs: int, holds: int, private: bool) -> str:
    how = 'give it -p load_options "{calls_table: RUN/calls.parquet}", where RUN is this folder'
    if private:
        how = "run this report again without private, which renames the calls"
    return (
        f"{count:,} of {counted(calls, 'call')} were served with the long wait, and are not part of the "
        f"setting's results. In them, the agent cut off {cutoffs:,} of {counted(holds, 'hold')}. To mark "
        f"them in the next frontier run, {how}."
    )
