"""A corpus as it would sound on another line."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from turnlab._base import files, parallel
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab.audio import conditions
from turnlab.audio.reader import Track, track_of
from turnlab.corpus.corpus import Corpus, open_corpus


def under(corpus: Corpus, effects: Mapping[str, float], seed: int) -> Corpus:
    """The same labels, with ``effects`` on the caller's audio."""
    name = "+".join(f"{effect}:{amount:g}" for effect, amount in effects.items())
    if not corpus.has_audio:
        raise TurnlabError(f"The condition {name} changes the caller's audio, and {corpus.name} has none.")
    demo = open_corpus(files.lab_folder() / "data" / "demo").calls
    voices = demo[demo["condition"] == "clean"].to_dict("records")

    def render(call: dict[str, Any]) -> str:
        other = voices[int(files.hash_values(call["call_id"], seed), 16) % len(voices)]
        caller, voice = (_track(row) for row in (call, other))
        return str(conditions.render(caller, track_of(call, "agent"), voice, effects, seed))

    paths = parallel.ordered_map(render, corpus.calls.to_dict("records"), title=name, local=True)
    changed = {
        table: getattr(corpus, table).assign(
            condition=lambda rows: (rows["condition"] + f" + {name}").str.removeprefix("as recorded + ")
        )
        for table in ("calls", "pauses", "overlaps")
    }
    changed["calls"] = changed["calls"].assign(caller_audio=paths, caller_channel=0, caller_offset=0.0)
    note = str(findings.simulated_line(name, seed))
    return dataclasses.replace(
        corpus, **changed, name=f"{corpus.name}, simulated {'+'.join(effects)}", notes=(*corpus.notes, note)
    )


def _track(call: dict[str, Any]) -> Track:
    track = track_of(call, "caller")
    assert track is not None
    return track
