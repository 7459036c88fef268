"""What qualifies a menu's answer."""

from collections.abc import Mapping, Sequence

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed


def _seconds(cost: float | Mapping[str, float]) -> str:
    if isinstance(cost, Mapping):
        return " and ".join(f"{seconds:g} s for {state}" for state, seconds in cost.items())
    return f"{cost:g} s"


@finding("caution")
def replaces_own_model(option: str) -> str:
    return f'"{option}" replaces your agent\'s own turn model. To keep that model, use "simplest".'


@finding("caution")
def measured_without_own_model(option: str = "simplest") -> str:
    return (
        f'"{option}" keeps your turn model, but was measured as a plain timeout of min_delay, because the '
        "model's scores are not logged. Wherever the model asks for the longer wait, your agent is slower "
        "and cuts off less than shown."
    )


@finding("note")
def only_this_setting() -> str:
    return "No other setting was tried. If this one was chosen on these calls, it may do worse on new ones."


@finding("note")
def values_not_tried(options: Sequence[str]) -> str:
    return f"The values to vary ({', '.join(options)}) were not tried, because the setting is fixed."


@finding("note")
def gain_uncertain() -> str:
    return "The gain is likely, but this many calls cannot rule out chance. Check it once it is live."


@finding("note")
def chosen_on_these_calls(errors: str, expected: float, measured: float) -> str:
    return (
        f"A setting looks better on the calls that it was chosen on. With new callers, expect {errors} in "
        f"about {expected:.1%} of turns, where the estimate for these calls is {measured:.1%}."
    )


@finding("note")
def size_of_change(saving: float, needed: float) -> str:
    return (
        f'"balanced" is a larger change than "simplest", and is expected to save {saving:.2f} s a turn over '
        f"it. It is recommended only if that is at least {needed:g} s."
    )


@finding("note")
def longer_step(wait: float, longest_step: float) -> str:
    return (
        f"A slower setting (a mean of {wait:.1f} s) looks better still. A recommendation is at most "
        f"{longest_step:g} s slower than today, because callers adapt to an agent and recordings do not. "
        "To go further, take a step and measure again."
    )


@finding("note")
def assumed_cutoff_cost(cutoff_cost: float | Mapping[str, float]) -> str:
    return (
        f"The cost assumes that a cutoff is as bad as a wait of {_seconds(cutoff_cost)} (cutoff_cost). "
        "The time that your agent takes to start speaking is unknown, so all cutoffs count as heard."
    )


@finding("note")
def assumed_costs(cutoff_cost: float | Mapping[str, float], cancelled_cost: float) -> str:
    return (
        f"The cost assumes that talking over a caller is as bad as a wait of {_seconds(cutoff_cost)} "
        f"(cutoff_cost), and that a reply which is cancelled in time is as bad as {cancelled_cost:g} s "
        "(cancelled_cost)."
    )


@finding("note")
def assumed_false_cost(false_cost: float) -> str:
    return (
        f"The cost assumes that stopping by mistake is as bad as talking over a real interruption for "
        f"{false_cost:g} s (false_cost)."
    )


@finding("note")
def today_past_max_wait(longest: float, max_wait: float) -> str:
    return (
        f"Today's setting can wait {longest:g} s, and the other rows are held to your max_wait of "
        f"{max_wait:g} s. They may therefore look worse, or be missing."
    )


@finding("note")
def thin_states(column: str, states: Sequence[str], pauses: int, callers: int) -> str:
    return (
        f"A value of {column} gets waits of its own only with {pauses} pauses from {callers} callers. These "
        f"have fewer, and get the waits that suit all pauses: {listed(states)}."
    )


@finding("note")
def hidden_holds_added(
    observed_until: float,
    option: str,
    unit: str,
    cutoffs: int,
    cases: int,
    hidden_cutoffs: float,
    hidden_cases: float,
    rate: float,
) -> str:
    among = f"{cases:,} + {hidden_cases:,g}" if hidden_cases else f"{cases:,}"
    return (
        f"The recorded agent began to speak after about {observed_until:.1f} s of silence. A caller who then "
        "gave up left what looks like a finished turn, so the longest mid-turn pauses are hidden. The choice "
        f'includes an estimate of them. For "{option}", {cutoffs:,} cutoffs seen and {hidden_cutoffs:,g} '
        f"estimated, in {among} {unit}s, make {rate:.1%}."
    )


@finding("note")
def change_bounded(bound: float, confidence: float) -> str:
    change = (
        f"at least {-100 * bound:.1f} fewer"
        if bound < -0.0005
        else f"at most {max(100 * bound, 0.1):.1f} more"
    )
    return (
        f"With {100 * confidence:g}% confidence, this setting decides too early in {change} of every 100 "
        "turns than the recorded agent was heard to, whatever the recordings hide."
    )


@finding("note")
def budget_out_of_reach(budget: str) -> str:
    return f'These calls show no setting that keeps a budget of {budget}. The row "budget" is the nearest.'


@finding("note")
def no_guaranteed_row(
    reason: str,
    callers_needed: int | None,
    wider: str = "",
    limit: float | None = None,
    wait: float | None = None,
) -> str:
    said = f'The menu has no row "guaranteed". {reason}'
    return f"{said} These calls could promise {wider}, at a mean of {wait:.2f} s." if wider else said


@finding("note")
def part_untested(part: str, callers: int, needed: int) -> str:
    return f"There are too few calls to tell whether {part} helps: {callers} of {needed} callers."


@finding("note")
def part_judged(
    part: str, against: str, verdict: str, difference: float, low: float, high: float, callers: int
) -> str:
    opening = f"{part} is {verdict} than {against}"
    if verdict.startswith("too few"):
        opening = f"There are {verdict} for sure whether {part} beats {against}"
    return (
        f"{opening}: it changes the cost of a turn for held-out callers by {difference:+.2f} s "
        f"({low:+.2f} to {high:+.2f} s, {counted(callers, 'caller')})."
    )


@finding("note")
def too_few_backchannels(backchannels: int, needed: int) -> str:
    return (
        f'No quicker stop is offered. Judging one takes {needed} backchannels (such as "mm-hm"), and these '
        f"calls have {backchannels:,}."
    )


@finding("note")
def quicker_stop_withheld(settings: int) -> str:
    return (
        'A quicker stop is not offered if most backchannels (such as "mm-hm") would then stop the agent. '
        f"That rules out {counted(settings, 'setting')}."
    )


@finding("note")
def vapi_timeouts_as_one() -> str:
    return (
        "These calls lack Vapi's own transcripts, so its three timeouts were tried only at one common value."
    )


@finding("note")
def vapi_timeouts_kept(timeouts: Sequence[str], pauses: int, callers: int) -> str:
    return (
        f"A timeout is tuned only if it governs {pauses} pauses from {callers} callers. These govern fewer, "
        f"and stay as they are: {listed(timeouts)}."
    )
