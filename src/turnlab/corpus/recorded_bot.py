"""When a recorded bot began to speak in each pause. Nobody knows how long the caller would have paused."""

import numpy as np
import pandas as pd

from turnlab.corpus.labelling import UNANSWERED
from turnlab.corpus.utterances import is_hum

#: The column of ``pauses``: seconds into the pause. It is empty where the bot stayed silent.
BOT_START = "bot_start"
_CUT_OFF = "cut off by the agent"


def with_bot_starts(pauses: pd.DataFrame, segments: pd.DataFrame) -> pd.DataFrame:
    """The pauses of calls that a bot answered, with ``BOT_START``. Both tables come from ``label_calls``."""
    if pauses.empty:
        return pauses
    kinds = {"call_id": object, "start": float}
    # Any sound but a known hum counts: a reply that the caller stopped at once is as short as a backchannel.
    sounds = segments[segments["speaker"] == "agent"]
    texts = sounds.reindex(columns=["text"])["text"].astype(object).fillna("")
    hums = (sounds["role"] == "backchannel") & texts.map(is_hum).astype(bool)
    replies = sounds.loc[~hums, list(kinds)].astype(kinds).sort_values("start")
    starts = pauses[list(kinds)].astype(kinds).sort_values("start")
    following = pd.merge_asof(
        starts, replies.assign(reply=replies["start"]), on="start", by="call_id", direction="forward"
    ).set_index(starts.index)
    gap = (following["reply"] - following["start"]).reindex(pauses.index).round(6)
    # A bot that started before the caller had stopped has no start inside the pause.
    inside = gap <= pauses["duration"] + 1e-6
    answered = (pauses["label"] == "end") & (pauses["reason"] != UNANSWERED)
    spoke = answered | (pauses["reason"] == _CUT_OFF)
    return pauses.assign(**{BOT_START: np.select([inside, spoke], [gap, 0.0], np.nan)})
