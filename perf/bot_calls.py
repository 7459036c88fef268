"""Labels, text and health of real calls that a bot answered. More folders may be named as arguments."""

import sys
from pathlib import Path

import pandas as pd

import turnlab as tl
from tests.support.paths import SHARED


def describe(corpus):
    pauses, segments = corpus.pauses, corpus.segments
    lengths = segments.end - segments.start
    return {
        "calls": len(corpus.calls),
        "flagged": corpus.health.call_id.nunique(),
        **pauses.label.value_counts().reindex(["hold", "end", "ambiguous"], fill_value=0),
        "longest hold": pauses.duration[pauses.label == "hold"].max(),
        "median reply": pauses.bot_start[pauses.label == "end"].median(),
        "seconds of speech": round(lengths.sum()),
        "with text": round(lengths[segments.text != ""].sum()),
    }


if __name__ == "__main__":
    folders = [*sorted((SHARED / "data" / "bot-calls").glob("*-bot")), *map(Path, sys.argv[1:])]
    if not folders:
        print("Skipped: set TURNLAB_SHARED to the folder that holds data/.")
    else:
        print(
            pd.DataFrame(
                [describe(tl.load(folder)) for folder in folders], [f.name for f in folders]
            ).to_string()
        )
