"""What is known of the agent that the user runs today, and whether a replay of it agrees with its logs."""

from collections.abc import Sequence

from turnlab._base.findings import finding
from turnlab._base.wording import counted, listed

_WITHOUT_LOGS = "To go on without this check, set logs to none and give your setting as today."


@finding("note")
def today_unknown() -> str:
    return (
        "Today's setting is not known, so nothing is compared with it. Give it as today, for example 0.8 for "
        "an agent that answers after 0.8 s of silence."
    )


@finding("note")
def logs_state_no_setting(median_wait: float, ends: int) -> str:
    return (
        f"The logs do not state the agent's setting. They show a median wait of {median_wait:.2f} s over "
        f"{counted(ends, 'turn')}, which includes any time spent waiting for a transcript."
    )


@finding("note")
def today_from_logs(setting: str, defaults: Sequence[str]) -> str:
    if not defaults:
        return f"The agent's logs state its setting: {setting}."
    return (
        f"The agent's logs do not state {listed(defaults)}, so the runtime's defaults are assumed. "
        f"With what they do state, its setting is: {setting}."
    )


@finding("caution")
def logs_show_another_setting(logged: str) -> str:
    return (
        f"The setting that you gave as today is not the one in the agent's logs, which is: {logged}. "
        "To compare with the logged setting, leave today out."
    )


@finding("note")
def several_settings(turns: int, of_turns: int) -> str:
    return (
        f"The logs show more than one setting. The most used one ended {turns:,} of "
        f"{counted(of_turns, 'turn')}, and the replay is checked on the calls that it served."
    )


@finding("note")
def voice_detector_fitted(vad: str) -> str:
    name = "LiveKit's Silero plugin" if vad == "plugin" else "LiveKit's built-in one"
    return f"The logs do not name the voice activity detector. The replay uses {name}, which fits them best."


@finding("caution")
def model_not_logged(seen_in_logs: bool) -> str:
    has = "Your agent has a turn model, but its scores are not in the logs."
    if not seen_in_logs:
        has = (
            "Your agent may have a turn model, as a LiveKit session does unless it sets turn_detection, and "
            "no scores of one were found."
        )
    return (
        f"{has} Today's figures assume that it always says that the caller has finished, so the real agent "
        "may cut off fewer callers and wait longer. To measure the model, save each session's traces."
    )


@finding("note")
def logged_scores_borrowed(pauses: int, of_pauses: int) -> str:
    return (
        f"The logs have no usable answer of the turn model in {pauses:,} of {counted(of_pauses, 'pause')}. "
        "Each of those is replayed with the answers from a logged pause of the same label and similar length."
    )


@finding("blocker")
def logged_scores_too_few(pauses: int, of_pauses: int) -> str:
    return (
        f"The logs have no usable answer of the turn model in {pauses:,} of {counted(of_pauses, 'pause')}, "
        "so today's agent cannot be measured. Use only the calls whose logs you have."
    )


@finding("caution")
def logs_of_another_runtime(logged: str, runtime: str) -> str:
    return f"The logs are from {logged}, so they were not used for this replay under {runtime}."


@finding("note")
def logs_not_replayed(logged: str) -> str:
    return (
        f"The logs are from {logged}. This run replays no runtime, so it does not use them. The production "
        "notebook shows what the agent did."
    )


@finding("note")
def ideal_voice_detector() -> str:
    return (
        "No runtime was given, so these figures assume an ideal voice activity detector, and nothing is "
        "exported. A real one often cuts off more callers."
    )


def _comparison(
    waits: tuple[float, float],
    long_waits: tuple[int, int],
    long_wait: float,
    ends: int,
    cutoffs: tuple[int, int] | None,
    holds: int,
) -> str:
    """Each pair has the replay's figure and then the logs'."""
    said = (
        f"Over {counted(ends, 'turn')}, the mean wait is {waits[0]:.2f} s in the replay and {waits[1]:.2f} s "
        f"in the logs. Waits over {long_wait:.1f} s number {long_waits[0]:,} and {long_waits[1]:,}."
    )
    if cutoffs is None:
        return f"{said} These logs do not show all cutoffs, so cutoffs were not checked."
    return f"{said} Cutoffs in {counted(holds, 'mid-turn pause')} number {cutoffs[0]:,} and {cutoffs[1]:,}."


@finding("note")
def replay_agrees(
    waits: tuple[float, float],
    long_waits: tuple[int, int],
    long_wait: float,
    ends: int,
    cutoffs: tuple[int, int] | None,
    holds: int,
) -> str:
    compared = _comparison(waits, long_waits, long_wait, ends, cutoffs, holds)
    return f"A replay of the setting that served these calls agrees with the agent's logs. {compared}"


@finding("blocker")
def replay_differs(
    waits: tuple[float, float],
    long_waits: tuple[int, int],
    long_wait: float,
    ends: int,
    cutoffs: tuple[int, int] | None,
    holds: int,
) -> str:
    return (
        "The replay does not do what your agent did, so its figures cannot be trusted. "
        f"{_comparison(waits, long_waits, long_wait, ends, cutoffs, holds)} The agent may have run another "
        "setting, or have a turn model or voice detector options that its logs do not show."
    )


@finding("blocker")
def logs_do_not_fit() -> str:
    return (
        "The replay could not be checked, because the agent's logs do not fit the recordings. The production "
        f"notebook says why. {_WITHOUT_LOGS}"
    )


@finding("blocker")
def logs_have_no_waits() -> str:
    return f"The replay could not be checked, because the logs time no wait in these calls. {_WITHOUT_LOGS}"


@finding("blocker")
def no_setting_to_check() -> str:
    return (
        "The replay could not be checked against the logs, because they do not state the setting that served "
        "these calls. Give it as today, without fixed. To go on without this check, set logs to none."
    )


@finding("blocker")
def logged_detector_missing(name: str) -> str:
    return (
        f"The replay could not be checked, because the logged setting runs the detector {name}, which this "
        "run does not have. Give the export that you deployed as today, or that detector in detectors."
    )


@finding("note")
def reply_time_agrees(modelled: float, logged: float, replies: int) -> str:
    return (
        f"The modelled time until the agent's reply agrees with the logs: {modelled:.2f} s against "
        f"{logged:.2f} s, over {counted(replies, 'turn')}."
    )


@finding("blocker")
def reply_time_differs(modelled: float, logged: float, replies: int, after_long_waits: bool) -> str:
    which = " with a long wait" if after_long_waits else ""
    return (
        f"The modelled time until the agent's reply is {modelled:.2f} s, and the logs show {logged:.2f} s, "
        f"over {counted(replies, 'turn')}{which}. So the cost of a longer wait cannot be trusted. "
        f"{_WITHOUT_LOGS}"
    )


@finding("caution")
def replied_before_todays_wait(reply: float, wait: float) -> str:
    return (
        f"The recorded agent began to speak after {reply:.2f} s on average, but today's setting waits "
        f"{wait:.2f} s. So that setting did not serve these calls, and the time to reply is not known."
    )


@finding("caution")
def export_runs_another_detector(exported: str, replayed: str) -> str:
    other = f"another version of {replayed}" if exported == replayed else replayed
    return (
        f"The exported file runs {exported}, and the replay asks {other}. So today's row is not what that "
        "file does. Give the file's own detector in detectors."
    )


@finding("caution")
def smart_turn_replaced(replayed: str) -> str:
    return (
        f"Pipecat's own rule always runs Smart Turn, and is replayed here with {replayed}. So today's row "
        "shows that rule with another model than your agent's."
    )
