"""The field's words that reports use. A page explains those that it contains."""

import re

TERMS = {
    "hold": "A silence in the middle of the caller's turn: they go on afterwards.",
    "end": "The silence after the caller has finished. The agent should answer.",
    "ambiguous": "A silence that the recording cannot show to be a hold or an end. No rate counts it.",
    "cutoff": "The agent answers in a hold, before the caller has finished.",
    "latency": "The wait from the caller's last word to the agent's decision. It is also called the wait.",
    "detector": "A model or a rule that scores how finished the caller sounds.",
    "threshold": "The score above which the agent may answer early.",
    "delay": "In a setting, the shortest silence before an answer, however high the score.",
    "timeout": "The silence after which the agent answers whatever the score.",
    "frontier": "The settings that no other beats on both the wait and the cutoffs.",
    "budget": "The most cutoffs, or the longest mean wait, that you will accept.",
    "interval": "The range that a figure could have on other callers like these. It comes from resampling.",
    "guaranteed": "Keeps the budget on new callers like these, with the stated confidence.",
    "estimated": "Right on average for new callers like these, but with no promise.",
    "extrapolated": "Rests on an assumption about pauses longer than any that were heard out.",
    "in sample": "The setting was picked on the same calls that measure it, so it looks better than it is.",
    "held out": "The setting was picked on other calls than those that measure it.",
    "paired": "Both sides are measured on the same pauses, and resampled together.",
    "premature": "An answer before the earliest moment that the labels allow for that end.",
    "eligible turn": "A turn of the caller that has a hold or an end to judge.",
    "percentile": "The 90th percentile is the value that nine cases in ten stay under.",
    "group": "Calls that are resampled together because they share a caller, a conversation or a recording.",
    "prompt": "What the agent just asked for: a yes or no, dictation such as a number, or an open answer.",
    "slice": "The pauses that share a value, such as one task or one language.",
    "cohort": "The calls that share a language or a line condition.",
    "commit": "The moment at which the agent decides that the caller has finished.",
    "barge-in": "The caller speaks while the agent is talking.",
    "backchannel": 'A listener\'s "mm-hm" or "right", which does not ask the agent to stop.',
    "sidecar": "A small server that runs a detector beside the agent.",
    "invariant": "A rule that must hold in every call, whatever the timing.",
    "derived": "Computed from another output of the model, and not given by the model itself.",
    "frozen": "The threshold was fixed before these cases were seen.",
    "real-time factor": "Compute time over the length of the audio.",
    "VAD": "Voice activity detector: it tells speech from silence.",
    "STT": "Speech to text: the recogniser that makes the transcript.",
    "AUC": "How often an end scores above a hold. 0.5 is guessing, and 1 is perfect.",
}


def used_in(text: str) -> dict[str, str]:
    """The terms that ``text`` uses, with their meanings.

    >>> list(used_in("3 cutoffs under the VAD"))
    ['cutoff', 'VAD']
    """
    return {term: meaning for term, meaning in TERMS.items() if re.search(rf"\b{term}s?\b", text, re.I)}
