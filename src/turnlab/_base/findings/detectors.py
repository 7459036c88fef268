"""Findings about detectors and their training.

A menu shows a finding with a ``detector`` among its values only if a row runs that detector. So those about
a model that was never tried name it as ``left_out``.
"""

from turnlab._base.findings import finding
from turnlab._base.wording import counted


@finding("note")
def weights_missing(left_out: str, reason: str) -> str:
    return f"The detector {left_out} was not tried, and might have done better. {reason}"


@finding("note")
def too_few_voices(left_out: str, voices: int, needed: int) -> str:
    return (
        f"No model was tuned to your calls, because the callers sound like only {counted(voices, 'voice')} "
        f"and it takes {needed}. A model that learns from a few voices, such as simulated callers, looks "
        "good on them and does badly on other people. Add calls from more people, or try it anyway by "
        f"naming {left_out} in detectors."
    )


@finding("caution")
def learnt_few_voices(detector: str, voices: int, held_out: bool) -> str:
    measured = "" if held_out else " It was measured on the same voices that it learnt from."
    return (
        f"The {detector} detector learnt from callers who sound like only {counted(voices, 'voice')}."
        f"{measured} With other people it may wait much longer, or cut them off more often, than shown here."
    )


@finding("caution")
def learnt_synthetic_voices(detector: str) -> str:
    return (
        f"The {detector} detector learnt from synthetic calls, which are far more regular than real ones. "
        "Its result may not hold for people."
    )


@finding("caution")
def saved_caution(detector: str, text: str) -> str:
    return text


@finding("note")
def learnt_few_callers(detector: str, callers: int) -> str:
    return (
        f"The {detector} detector learnt from only {counted(callers, 'caller')}. The learning notebook shows "
        "whether more would help."
    )


@finding("note")
def silence_not_heard(detector: str) -> str:
    return (
        "In these recordings the silence itself shows whether a turn is over, as when clips are padded with "
        "zeros or stop at the last word. A live call gives no such hint, so the "
        f"{detector} detector hears only the speech before each pause."
    )


@finding("caution")
def learnt_labelling_rule(detector: str) -> str:
    return (
        f"A rule labelled the overlaps by their words and length, so {detector} learns to predict that rule, "
        "with its mistakes."
    )


@finding("caution")
def words_end_late(detector: str, late: int, pauses: int) -> str:
    return (
        f"In {late:,} of {counted(pauses, 'pause')} the last word is timed to end after the pause begins, so "
        f"{detector} did not see it. Clip the words to the speech to make use of them."
    )
