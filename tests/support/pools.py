"""Pools of synthetic callers, replayed once. A draw resamples the pool, so the pool's rates are the truth."""

import dataclasses

import numpy as np
import pandas as pd

from turnlab.analysis.menu_table import Selection
from turnlab.analysis.rows import Goal
from turnlab.core.counts import Answers
from turnlab.core.families import Families
from turnlab.core.grid import make_grid
from turnlab.core.scored_pauses import join_scores
from turnlab.core.states import States
from turnlab.corpus.corpus import Corpus
from turnlab.runtimes.sweeps.candidates import search_settings
from turnlab.runtimes.sweeps.grids import WAITS

SPEECH = 0.96


def _corpus(**tables):
    """A call for each group, from tables whose times run on through all of them."""
    origin = tables["segments"].groupby("group")["start"].min()
    if "turns" in tables:
        origin = tables["turns"].groupby("group")["start"].min()
    for name, table in tables.items():
        times = {edge: table[edge] - table["group"].map(origin) for edge in ("start", "end") if edge in table}
        ids = table["group"].astype(str)
        tables[name] = table.assign(**times, call_id=ids, group=ids)
    duration = pd.concat(tables.values()).groupby("call_id")["end"].max() + 5
    calls = duration.rename("duration").reset_index()
    return Corpus(calls=calls.assign(group=calls["call_id"], label_source="script"), **tables)


def pause_pool(population, callers, seed=0):
    """A population's callers as calls without audio, and their scores.

    Every third turn is in the state "dictating", where holds are half as long again.
    """
    pauses, scores = population.draw(callers, np.random.default_rng(seed))
    dictating, end = pauses["turn_id"] % 3 == 0, pauses["label"] == "end"
    duration = np.where(end, 2.0, np.minimum(pauses["duration"] * np.where(dictating, 1.5, 1.0), 4.9))
    start = np.cumsum(duration + SPEECH) - duration
    task = np.where(dictating, "dictating", "talking")
    pauses = pauses.assign(start=start, duration=duration, task=task)
    segments = pauses[["group"]].assign(speaker="caller", start=start - SPEECH, end=start)
    return _corpus(segments=segments, pauses=pauses), scores


def draw_pauses(sweep, callers, rng, by=None):
    """The selection of a replay's sweep, for ``callers`` drawn with replacement."""
    whole, pauses = sweep.replays(), sweep.calls.endpoints.pauses
    by_caller = list(pauses.groupby("group").indices.values())
    parts = [by_caller[number] for number in rng.integers(len(by_caller), size=callers)]
    rows, group = np.concatenate(parts), np.repeat(np.arange(callers), [len(part) for part in parts])
    drawn = pauses.iloc[rows].assign(group=group, was=lambda table: table["pause_id"])
    drawn = drawn.assign(pause_id=np.arange(len(rows)), turn_id=drawn["turn_id"] * callers + group)
    drawn, sweeps = drawn.reset_index(drop=True), {}
    for name, scores in sweep.scores.items():
        if scores is not None:
            scores = drawn[["was", "pause_id"]].merge(scores.rename(columns={"pause_id": "was"}))
        scored = join_scores(drawn, scores)
        sweeps[name] = scored, make_grid(scored, None, WAITS, WAITS)

    def answers(candidate):
        return Answers(*(column[rows] for column in whole.answers(candidate)))

    families, goal = Families(sweeps, states=States.of(drawn, by, 3)), Goal.of()
    search = search_settings(dataclasses.replace(whole, answers=answers), families, goal, None)
    return Selection(search, goal, None)


def overlap_pool(callers, seed=0, turns=4):
    """Callers who differ in how often and for how long they backchannel. One turn in six is interrupted."""
    rng, count = np.random.default_rng(seed), callers * turns
    group = np.repeat(np.arange(callers), turns)
    start = 14.0 * np.arange(count)
    agent = pd.DataFrame({"group": group, "speaker": "agent", "start": start, "end": start + 10})
    chatty, drawl = rng.beta(1, 2, callers)[group], rng.normal(0, 0.4, callers)[group]
    kinds = {
        "backchannel": (rng.random(count) < chatty, 1.0, rng.lognormal(-0.8 + drawl, 0.5)),
        "interruption": (rng.random(count) < 1 / 6, 7.0, rng.lognormal(0.7, 0.4, count)),
    }
    sounds = pd.concat(
        pd.DataFrame(
            {"group": group, "start": start + at, "end": start + at + length.clip(0.1, 4), "label": label}
        )[made]
        for label, (made, at, length) in kinds.items()
    ).sort_values("start", ignore_index=True)
    sounds = sounds.assign(overlap_id=sounds.index.astype(str))
    spoken = sounds[["group", "start", "end"]].assign(speaker="caller")
    agent = agent.assign(turn_id=agent.index.astype(str))
    return _corpus(segments=spoken, turns=agent, overlaps=sounds)
