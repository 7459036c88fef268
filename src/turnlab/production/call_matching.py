"""Which of the logs that were read goes with which call of a corpus."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from turnlab._base import privacy
from turnlab._base.errors import TurnlabError
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.readers.call_logs import calls_of_logs, names_of_calls
from turnlab.formats.logs import decisions, deepgram
from turnlab.production.logs import Logs, remembered_logs

#: Of several kinds of log of one call, the one that knows best when the agent decided has the lowest rank.
RANKS = {decisions.RUNTIME: -1, deepgram.RUNTIME: 1}


class _Log(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    own_files: list[Path]


def match_logs(logs: Logs, corpus: Corpus) -> dict[str, list[Any]]:
    """Each call's rows of ``logs.calls``, the best kind of log first.

    Raises:
        TurnlabError: If no log is of any call, or two of a kind are of the same call.
    """
    timed = logs.calls[logs.calls["runtime"] != ""]
    if timed.empty:
        raise TurnlabError("The logs hold probabilities, but no record of when the agent ended a turn.")
    privacy.withhold([*logs.files, *logs.calls["call_id"], *logs.calls["aliases"].explode().dropna()])
    calls = privacy.unaliased(corpus.calls)
    audio = calls.reindex(columns=[f"{party}_audio" for party in tables.SPEAKERS]).to_numpy(dtype=object)
    recordings = {
        call: [Path(path) for path in paths if isinstance(path, str)]
        for call, paths in zip(calls["call_id"], audio, strict=True)
    }
    names = names_of_calls(recordings)
    placed = {path: owners[0] for path, owners in remembered_logs(calls).items() if len(owners) == 1}

    found: dict[str, list[Any]] = defaultdict(list)
    for _, kind in timed.groupby([RANKS.get(runtime, 0) for runtime in timed["runtime"]]):
        rows: list[Any] = list(kind.itertuples())
        known = [_Log(row.call_id, row.aliases, list(map(Path, row.own_files))) for row in rows]
        first: dict[str, Any] = {}
        for row, call in zip(rows, calls_of_logs(known, recordings, names, placed), strict=True):
            if call is None:
                continue
            if first.setdefault(call, row) is not row:
                both = f"{first[call].call_id!r} and {row.call_id!r}"
                raise TurnlabError(f"The logs {both} are both of the call {call!r}. Remove one.")
            found[privacy.call_alias(call)].append(row)
    if not found and logs.synthetic:
        raise TurnlabError(
            f"The demo logs are not of the calls in {corpus.name}. Set logs to your agent's own."
        )
    if not found:
        raise TurnlabError(
            f"No log is of a call in {corpus.name}. The first log is of {timed['call_id'].iloc[0]!r}, and "
            f"the first call is {corpus.calls['call_id'].iloc[0]!r}. Name each log file after its recording, "
            "give each record a call_id, or list each call's log_file in a calls table. `turnlab inspect "
            "FOLDER --table calls.csv` writes one."
        )
    return dict(found)
