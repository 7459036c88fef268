"""The reviewer's clips, and the page that holds them with its script. JupyterLab runs the same script."""

import base64
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import soundfile

from turnlab._base import files
from turnlab.audio.reader import track_of
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.labelling import LONGEST_HOLD
from turnlab.corpus.review.answers import Answers
from turnlab.corpus.review.labels import labels_of, next_speech
from turnlab.corpus.review.queue import SOON
from turnlab.corpus.tables import SPEAKERS

PAGE = "review.html"
TEMPLATES = Path(__file__).parent / "templates"
#: Seconds before the pause: what a clip holds, and where it starts to play by itself.
_CONTEXT, _LEAD_IN = 5.0, 2.0
#: Seconds of whoever speaks next.
_TAIL = 0.8
_RATE = 16_000
_PEAKS_PER_SECOND = 40


def write_page(path: Path, corpus: Corpus, answers: Answers) -> None:
    """Write one HTML file that needs nothing else, in which a colleague goes through the queue."""
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True)
    page = templates.get_template(PAGE).render(
        title=corpus.title, file=answers.content(), clips=clips_of(corpus, answers)
    )
    files.write_text(path, page)


def clips_of(corpus: Corpus, answers: Answers) -> list[dict[str, Any]]:
    """What the reviewer hears and sees of each pause in the queue. It has no label, policy or score."""
    calls = corpus.calls.set_index("call_id", drop=False)
    said = corpus.words if len(corpus.words) else corpus.segments
    said = said[said["speaker"] == "caller"].reindex(columns=["call_id", "start", "end", "text"]).dropna()
    return [
        _clip(calls.loc[pause.call_id].to_dict(), said[said["call_id"] == pause.call_id], pause)
        for pause in _with_clip_ends(corpus, answers.queue.merge(labels_of(corpus)))
    ]


def _with_clip_ends(corpus: Corpus, pauses: pd.DataFrame) -> Iterator[Any]:
    """A clip runs into the next speech, and on into the caller's if that comes soon after the agent's."""
    caller, agent = (next_speech(corpus, pauses, speaker) for speaker in SPEAKERS)
    first = np.fmin(caller, agent).fillna(pauses["end"])
    last = caller.where(caller <= first + SOON, first)
    last = last.clip(upper=pauses["start"] + LONGEST_HOLD + SOON)
    return pauses.assign(clip_end=last + _TAIL).itertuples()


def _clip(call: Mapping[Any, Any], said: pd.DataFrame, pause: Any) -> dict[str, Any]:
    start, end = max(pause.start - _CONTEXT, 0.0), pause.clip_end
    sound = np.zeros((len(SPEAKERS), round((end - start) * _RATE)), dtype=np.float32)
    for party, speaker in zip(sound, SPEAKERS, strict=True):
        if track := track_of(call, speaker):
            samples = track.read(start, end, _RATE)[: len(party)]
            # Each party is brought to a comfortable level, but a line's hiss is not made loud.
            party[: len(samples)] = samples / max(np.abs(samples).max(initial=0), 0.1)
    encoded = io.BytesIO()
    soundfile.write(encoded, 0.5 * sound.sum(axis=0), _RATE, format="MP3")

    said = said[(said["end"] > start) & (said["start"] < end)].sort_values("start")
    later = said["start"] >= pause.start - 1e-6
    return {
        "id": pause.id,
        "audio": "data:audio/mpeg;base64," + base64.b64encode(encoded.getvalue()).decode(),
        "seconds": round(end - start, 3),
        "pause_at": round(pause.start - start, 3),
        "play_from": round(max(pause.start - _LEAD_IN - start, 0.0), 3),
        "peaks": {speaker: _peaks(party) for speaker, party in zip(SPEAKERS, sound, strict=True)},
        "before": " ".join(map(str, said["text"][~later])).strip(),
        "after": " ".join(map(str, said["text"][later])).strip(),
    }


def _peaks(samples: np.ndarray) -> list[int]:
    """From 0 to 100. The square root keeps quiet sounds visible."""
    starts = np.arange(0, len(samples), _RATE // _PEAKS_PER_SECOND)
    return np.round(100 * np.sqrt(np.maximum.reduceat(np.abs(samples), starts))).astype(int).tolist()
