"""Which log goes with which recording."""

from collections import Counter
from pathlib import Path
from typing import Any

from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus
from turnlab.formats.callers import fold
from turnlab.formats.named_tables import recording_name
from turnlab.production.log_files import call_name, tails
from turnlab.production.logs import Logs
from turnlab.production.readers import decisions, deepgram

#: Of several kinds of log of one call, the one that knows best when the agent decided has the lowest rank.
RANKS = {decisions.RUNTIME: -1, deepgram.RUNTIME: 1}


def match_logs(logs: Logs, corpus: Corpus) -> dict[str, list[Any]]:
    """Each call's rows of ``logs.calls``, the best kind of log first.

    A log and a recording go together if they share a name or a place. One that several recordings share,
    or several logs of a kind, names none of them.

    Raises:
        TurnlabError: If no log is of any call, or two of a kind are of the same call.
    """
    calls = logs.calls[logs.calls["runtime"] != ""]
    if calls.empty:
        raise TurnlabError("The logs hold probabilities, but no record of when the agent ended a turn.")
    calls = calls.assign(rank=[RANKS.get(runtime, 0) for runtime in calls["runtime"]])
    ranked: list[Any] = list(calls.sort_values("rank", kind="stable").itertuples())
    uses = Counter((log.rank, name) for log in ranked for name in log.aliases)
    known = _names_of_calls(corpus)
    found: dict[str, list[Any]] = {}
    for log in ranked:
        own = [name for name in log.aliases if uses[log.rank, name] == 1 or name == log.call_id]
        spellings = [spelling for name in own for spelling in (name, fold(name))]
        spellings += [fold(recording_name(name)) for name in own if recording_name(name) != Path(name).name]
        call_id = next((known[spelling] for spelling in spellings if spelling in known), None)
        if call_id is None:
            continue
        if call_id in found and found[call_id][-1].rank == log.rank:
            both = f"{found[call_id][-1].call_id!r} and {log.call_id!r}"
            raise TurnlabError(f"The logs {both} are both of the call {call_id!r}. Remove one.")
        found.setdefault(call_id, []).append(log)
    if not found and logs.synthetic:
        raise TurnlabError(
            f"The demo logs are not of the calls in {corpus.name}. Set logs to your agent's own."
        )
    if not found:
        raise TurnlabError(
            f"No log is of a call in {corpus.name}. The first log is of {calls['call_id'].iloc[0]!r}, and "
            f"the first call is {corpus.calls['call_id'].iloc[0]!r}. Name each log file after its "
            "recording, put the two in a folder of their own, or give each record a call_id."
        )
    return found


def _names_of_calls(corpus: Corpus) -> dict[str, str]:
    """Each call by its id, and in any letter case by its recording's name and by its folder."""
    ids = corpus.calls["call_id"].tolist()
    recordings = corpus.calls.reindex(columns=["caller_audio"])["caller_audio"]
    by_name, by_folder = set(), set()
    for call_id, recording in zip(ids, recordings, strict=True):
        places = [Path(call_id)]
        if isinstance(recording, str):
            path = Path(recording)
            places += [path.parent.resolve() / name for name in (path.stem, Path(call_id).name)]
        for place in places:
            names = tails(place) + tails(place.parent / call_name(place.name))
            by_name |= {(fold(name), call_id) for name in names}
            by_folder |= {(fold(name), call_id) for name in tails(place.parent)}
    return _unshared(by_folder) | _unshared(by_name) | dict(zip(ids, ids, strict=True))


def _unshared(names: set[tuple[str, str]]) -> dict[str, str]:
    uses = Counter(name for name, _ in names)
    return {name: call_id for name, call_id in names if uses[name] == 1}
