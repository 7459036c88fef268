"""Having labels checked by ear, and comparing label sets. See docs/labels.md."""

from turnlab.corpus.review.corrections import read_corrections
from turnlab.corpus.review.export import export_labels
from turnlab.corpus.review.queue import by_priority
from turnlab.corpus.review.reliability import Agreement, agreement, reconcile

__all__ = ["Agreement", "agreement", "by_priority", "export_labels", "read_corrections", "reconcile"]
