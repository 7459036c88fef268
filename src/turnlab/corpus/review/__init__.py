"""Have someone check turnlab's labels by listening, and compare two sets of labels.

Each pause in the caller's speech is labelled as a hold (the caller goes on) or an end (the turn is over). An
overlap is a sound that the caller makes while the agent speaks, and its label says what kind of sound it is.
The manual is docs/reviewing.md.
"""

from turnlab.corpus.review.corrections import read_corrections
from turnlab.corpus.review.export import export_labels
from turnlab.corpus.review.queue import by_priority
from turnlab.corpus.review.reliability import Agreement, agreement, reconcile

__all__ = ["Agreement", "agreement", "by_priority", "export_labels", "read_corrections", "reconcile"]
