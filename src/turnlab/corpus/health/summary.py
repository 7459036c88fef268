"""A corpus's health in a few sentences, for reports and the command."""

from collections import Counter

from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health import problems


def left_out(corpus: Corpus) -> str:
    """How many calls have no part in any result, and why. It is empty if there are none."""
    calls, pauses, health = corpus.calls["call_id"], corpus.pauses, corpus.health
    used = {
        call
        for table in (pauses, corpus.overlaps)
        for call in table["call_id"][table["label"] != "ambiguous"]
    }
    copies = health["call_id"][~health["call_id"].isin(calls)].nunique()
    problem_of = health.groupby("call_id")["problem"].first().to_dict()
    reasons = Counter({"could not be read": len(corpus.excluded), "found to be a copy": copies})
    for call in calls[~calls.isin(used)]:
        reasons[
            f"broken ({problem_of[call]})" if call in problem_of else "with no pause that can be judged"
        ] += 1
    if not reasons.total():
        return ""
    why = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common() if count)
    given = counted(len(calls) + len(corpus.excluded) + copies, "call")
    return f"Left out {reasons.total():,} of {given}: {why}."


def health_summary(corpus: Corpus) -> str:
    """How many recordings have which problems, and what that did to the labels. There must be a problem."""
    health = corpus.health
    broken = set(health["call_id"])
    recordings = counted(len(broken | set(corpus.calls["call_id"])), "recording")
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in health["problem"].value_counts().items())
    sentences = [f"The health check found problems in {len(broken):,} of {recordings}: {kinds}."]
    copies = health["call_id"][health["problem"] == problems.COPY]
    if copies.isin(corpus.calls["call_id"]).any():
        sentences.append("A copy counts as the same caller as its original.")
    elif len(copies):
        sentences.append("Copies are left out.")
    pauses = corpus.pauses[corpus.pauses["call_id"].isin(broken)]
    if ambiguous := int((pauses["label"] == "ambiguous").sum()):
        sentences.append(
            f"In {'that call' if len(broken) == 1 else 'those calls'}, {ambiguous:,} of the "
            f"{counted(len(pauses), 'pause')} could not be judged, and are not counted."
        )
    return " ".join(sentences)
