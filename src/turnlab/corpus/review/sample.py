"""The random sample of a review, and the labels' error rate that follows from it."""

from typing import Self

import numpy as np
import pandas as pd
import pydantic

from turnlab._base import files
from turnlab._base.wording import counted
from turnlab.core.bootstrap import Resampling
from turnlab.core.metrics import Metric
from turnlab.core.summary import estimates

_CONFIDENCE = 0.95


def population(labels: pd.DataFrame) -> pd.DataFrame:
    """The labels that the rates are counted on, and so the ones that a sample is drawn from."""
    return labels[(labels["kind"] == "pause") & labels["label"].isin(["hold", "end"])]


class Sample(pydantic.BaseModel):
    """Each pause draws a lot, the hash of ``salt`` and its id. The lots up to ``last`` are the sample.

    So a reviewer's files define the sample without marking any pause. By default it is empty.
    """

    salt: str = ""
    last: str = ""

    @classmethod
    def draw(cls, ids: pd.Series, size: int, *, salt: str) -> Self:
        lots = sorted(_lot(salt, name) for name in ids)
        return cls(salt=salt, last=max(lots[:size], default=""))

    def members(self, labels: pd.DataFrame) -> pd.DataFrame:
        """The rows of ``labels_of`` that are in the sample."""
        rows = population(labels)
        return rows.loc[[_lot(self.salt, name) <= self.last for name in rows["id"]]]


def _lot(salt: str, name: object) -> str:
    return files.hash_values("sample", salt, str(name))


def error_rate(sampled: pd.DataFrame, version: str, *, blind: bool) -> str:
    """How often the labels were wrong, in sentences.

    Args:
        sampled: The sample's ``group`` and ``label``, with the reviewer's ``answer`` or NaN.
        version: The annotation version that the sample was drawn from.
        blind: Whether the reviewer answered without seeing the labels.
    """
    judged = sampled[sampled["answer"].isin(["hold", "end"])]
    unsure, unanswered = (sampled["answer"] == "ambiguous").sum(), sampled["answer"].isna().sum()
    left_out = []
    if unsure:
        left_out.append(f"{unsure:,} answered as unsure")
    if unanswered:
        left_out.append(f"{unanswered:,} not answered")
    rest = f" Left out of the sample: {' and '.join(left_out)}." if left_out else ""
    if judged.empty:
        return f"The labels' error rate is unknown, since none of the random sample was judged.{rest}"

    wrong = Metric((judged["answer"] != judged["label"]).to_numpy(bool), np.ones(len(judged), bool), "label")
    (row,) = estimates({"error_rate": wrong}, judged["group"], Resampling(_CONFIDENCE))
    interval = "no interval from a single caller"
    if not np.isnan(row["low"]):
        interval = f"{_CONFIDENCE:.0%} interval {row['low']:.1%} to {row['high']:.1%}"
    sentence = (
        f"In a random sample of version {version}'s holds and ends, {row['count']:,} of "
        f"{counted(row['n'], 'label')} were wrong: an error rate of {row['estimate']:.1%} ({interval}).{rest}"
    )
    if not blind:
        sentence += " The labels were shown, and a reviewer tends to keep them, so it may be higher."
    return sentence
