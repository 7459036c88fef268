"""A corpus's health in a few sentences, for reports and the command."""

from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health import problems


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
            f"What cannot be judged is ambiguous and in no rate: {ambiguous:,} of the "
            f"{counted(len(pauses), 'pause')} in these calls."
        )
    return " ".join(sentences)
