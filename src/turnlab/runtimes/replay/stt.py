"""An assumed speech recogniser: when the words of a corpus would have arrived."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from turnlab.corpus.corpus import Corpus
from turnlab.corpus.prompts import agent_texts
from turnlab.corpus.tables import TRANSCRIBER
from turnlab.detectors.scoring import TRANSCRIPT_LAG
from turnlab.runtimes.engine.signals import CheckedTable
from turnlab.runtimes.replay.clock import Clock
from turnlab.runtimes.settings.options import Switch, expecting, validated

WORDS_A_SECOND = 2.5
_TIE = 1e-6
_Lag = Annotated[
    float, Field(ge=0, le=5), expecting("seconds, from 0 to 5, for an STT", milliseconds_above=5)
]


@validated
class STT:
    """How a replay assumes that speech-to-text (STT) results arrive. Times are in seconds.

    Every word is assumed to be recognised. Each word extends an interim transcript, and the last word of a
    phrase makes the transcript final.

    Attributes:
        lag: The time from the end of a word until it is in a transcript.
        finalized: Whether the provider also marks a final transcript as the last one for that speech, so that
            the runtime need not wait for more.
        turn_lag: How much silence the provider needs before it reports an end of turn of its own.
        timestamps: Whether the provider also says when the speech ended.
        hears_others: Whether sounds that are labelled as echo or background speech are transcribed too.
    """

    lag: _Lag = TRANSCRIPT_LAG
    finalized: Switch = True
    turn_lag: _Lag = 0.7
    timestamps: Switch = False
    hears_others: Switch = True

    def __str__(self) -> str:
        others = ", labelled echo and background speech included" if self.hears_others else ""
        return (
            f"Transcript timing is assumed: every word is recognised and arrives {self.lag:g} s after it "
            f"ends{others}."
        )


def spoken_words(corpus: Corpus, clock: Clock, stt: STT) -> pd.DataFrame:
    """``call``, ``start``, ``end`` (replay's clock) and ``text`` of all that the recogniser hears."""
    words, segments = (table[table["speaker"] == "caller"] for table in (corpus.words, corpus.segments))
    stretches = [segments[~segments["call_id"].isin(words["call_id"])]]
    if stt.hears_others:
        stretches.append(corpus.overlaps[corpus.overlaps["label"].isin(["echo", "background"])])
    spread = [
        (call_id, start + (end - start) * at / len(said), start + (end - start) * (at + 1) / len(said), word)
        for table in stretches
        for call_id, start, end, text in table.reindex(columns=["call_id", "start", "end", "text"]).to_numpy()
        for said in [_words_in(text, end - start)]
        for at, word in enumerate(said)
    ]
    columns = ["call_id", "start", "end", "text"]
    heard = pd.concat([words[columns], pd.DataFrame(spread, columns=columns)], ignore_index=True)
    call, start, end = clock.numbers(heard), *(heard[edge].to_numpy(dtype=float) for edge in ("start", "end"))
    start, end = clock.replayed(call, start), clock.replayed(call, end, ending=True)
    text = heard["text"].fillna("word").to_numpy(dtype=object)
    table = pd.DataFrame({"call": call, "start": np.minimum(start, end), "end": end, "text": text})
    return table.sort_values(["call", "end"], kind="stable", ignore_index=True)


def texts_by_pause(corpus: Corpus, clock: Clock) -> pd.DataFrame:
    """``call``, ``pause`` (its row), ``time`` (replay's clock), and what ``caller`` and ``agent`` had said.

    The caller's text is missing unless the platform transcribed it: other recognisers punctuate in hindsight.
    """
    pauses, caller = corpus.pauses, np.full(len(corpus.pauses), None, dtype=object)
    start = pauses["start"].to_numpy(dtype=float)
    live = corpus.calls["call_id"][corpus.calls.reindex(columns=[TRANSCRIBER])[TRANSCRIBER].notna()]
    if len(live):
        opened = pauses["turn_id"].map(corpus.turns.set_index("turn_id")["start"]).to_numpy(dtype=float)
        said = corpus.segments[
            corpus.segments["call_id"].isin(live) & (corpus.segments["speaker"] == "caller")
        ]
        rows = pauses.groupby("call_id").indices
        for call_id, own in said.sort_values("start").groupby("call_id"):
            starts, texts = own["start"].to_numpy(), own["text"].fillna("").tolist()
            for row in rows.get(call_id, []):
                first, last = starts.searchsorted([opened[row] - _TIE, start[row]])
                caller[row] = " ".join(filter(None, texts[first:last]))
    agent = agent_texts(pauses, corpus.turns, corpus.segments, corpus.words)
    call = clock.numbers(pauses)
    table = {"call": call, "pause": np.arange(len(pauses)), "time": clock.replayed(call, start, ending=True)}
    return pd.DataFrame({**table, "caller": caller, "agent": agent.to_numpy()}).sort_values(["call", "time"])


def _words_in(text: object, seconds: float) -> list[str]:
    known = text.split() if isinstance(text, str) else []
    return known or ["word"] * max(round(seconds * WORDS_A_SECOND), 1)


def arrivals(words: pd.DataFrame, stt: STT, min_hold: float) -> dict[str, CheckedTable]:
    """One call's ``transcripts`` and ``stt_turns``. A silence of ``min_hold`` closes a phrase."""
    start, end = (words[edge].to_numpy(dtype=float) for edge in ("start", "end"))
    silence = np.append(start[1:], np.inf)[: len(end)] - end
    final, texts, phrase = silence >= min_hold - _TIE, [], ""
    for word, closes in zip(words["text"], final, strict=True):
        texts.append(f"{phrase} {word}".lstrip())
        phrase = "" if closes else texts[-1]

    # The provider cannot call a turn over before it has sent its words.
    wait = max(stt.turn_lag, stt.lag)
    last = final & (silence >= wait - stt.lag)
    first = np.roll(last, 1)
    finalized = np.full(len(end), stt.finalized)
    said = {"time": end + stt.lag, "text": texts, "final": final, "finalized": finalized, "speech_end": end}
    time = np.append(end[last] + wait, start[first] + stt.lag)
    kind = np.repeat(["end", "start"], [last.sum(), first.sum()])
    stamp = np.where((kind == "end") & stt.timestamps, time - wait, np.nan)
    order = np.argsort(time, kind="stable")
    turns = {"time": time[order], "kind": kind[order], "speech_end": stamp[order]}
    return {"transcripts": CheckedTable(pd.DataFrame(said)), "stt_turns": CheckedTable(pd.DataFrame(turns))}
