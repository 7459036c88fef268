"""Joining the shards of an archive into one corpus, as if they had been loaded together."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from turnlab._base import parallel
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import counted, listed
from turnlab.corpus import storage, tables
from turnlab.corpus.corpus import Corpus, with_new_prompts
from turnlab.corpus.health import call_audio, check, copies, problems
from turnlab.corpus.health.problems import Problem
from turnlab.formats.callers import one_spelling

_IDS = {"calls": "call_id", "turns": "turn_id", "pauses": "pause_id", "overlaps": "overlap_id"}
#: The column that says which shard a call is from, unless the user has one of that name.
FOLDER = "folder"
#: Notes that differ only in their numbers are all shown up to this many.
_MOST_ALIKE = 3

Tables = dict[str, pd.DataFrame]


def join(shards: Mapping[str, Corpus], name: str) -> Corpus:
    """One corpus from shards by their names. docs/calls.md gives the rules.

    Raises:
        TurnlabError: If the shards' pauses were not defined alike.
    """
    _require_alike(shards)
    clash = _ids_clash(shards)
    callers = callers_across(
        {shard: named_callers(corpus) for shard, corpus in shards.items()}, qualify=clash
    )
    parts = [
        _renamed(corpus, f"{shard}/" if clash else "", callers[shard]) for shard, corpus in shards.items()
    ]
    for shard, part in zip(shards, parts, strict=True):
        for name in ("calls", "pauses", "overlaps"):
            if FOLDER not in part[name]:
                part[name][FOLDER] = shard
    joined = {table: _stacked([part[table] for part in parts]) for table in storage.TABLES}
    shard_of = {
        call: shard for shard, part in zip(shards, parts, strict=True) for call in part["calls"]["call_id"]
    }
    checked = all(corpus.health_checked for corpus in shards.values())
    joined = _without_copies(joined, _copies(joined, shard_of, by_sound=checked))
    _fill_slices(joined)
    corpora = list(shards.values())
    whole = Corpus(
        **joined,
        health_checked=checked,
        name=name,
        annotation_version="+".join(sorted({str(corpus.annotation_version) for corpus in corpora})),
        min_hold=corpora[0].min_hold,
        synthetic=any(corpus.synthetic for corpus in corpora),
        partial=any(corpus.partial for corpus in corpora),
        notes=(*map(str, _own_notes(shards, joined["calls"], shard_of, clash)), *_merged_notes(shards)),
        excluded=tuple(
            f"{shard}: {reason}" for shard, corpus in shards.items() for reason in corpus.excluded
        ),
        prompt_rules=corpora[0].prompt_rules,
    )
    if all(corpus.prompt_rules == whole.prompt_rules for corpus in corpora):
        return whole
    note = str(findings.prompt_rules_differ(next(iter(shards))))
    return with_new_prompts(dataclasses.replace(whole, notes=(*whole.notes, note)))


def named_callers(corpus: Corpus) -> pd.Series:
    """Each call's caller by its id, missing where the call only stands in for a caller who was not named."""
    return named_in(corpus.calls, only_pauses=corpus.segments.empty)


def named_in(calls: pd.DataFrame, *, only_pauses: bool = False) -> pd.Series:
    """``named_callers`` of a calls table. In a table of pauses it is the caller who stands in for a call."""
    ids, groups = (calls[column].astype(str).to_numpy(dtype=object) for column in ("call_id", "group"))
    return pd.Series(groups, index=ids).where((groups != ids) | only_pauses)


def callers_across(named: Mapping[str, pd.Series], *, qualify: bool) -> dict[str, pd.Series]:
    """The shards' ``named_callers``, each in one spelling. Any other call is a caller of its own."""
    everybody = pd.concat(named.values(), ignore_index=True).dropna().drop_duplicates()
    spelling = everybody
    # Ids that a shard keeps apart are not two ways to write one phone number, or one name.
    for phones in (True, False):
        alike = one_spelling(everybody, phones=phones)
        of_id = dict(zip(everybody, alike, strict=True))
        if all(own.dropna().map(of_id.get).nunique() == own.nunique() for own in named.values()):
            spelling = alike
            break
    of_id = dict(zip(everybody, spelling, strict=True))
    callers = {}
    for shard, own in named.items():
        prefix = f"{shard}/" if qualify else ""
        callers[shard] = pd.Series(
            [of_id.get(who, prefix + str(call)) for call, who in own.items()], own.index
        )
    return callers


def _require_alike(shards: Mapping[str, Corpus]) -> None:
    holds = {corpus.min_hold: shard for shard, corpus in shards.items()}
    if len(holds) > 1:
        which = listed(f"{hold:g} s in {shard}" for hold, shard in holds.items())
        raise TurnlabError(f"The shards differ in min_hold ({which}). Load their recordings with one value.")
    paused = {shard: corpus for shard, corpus in shards.items() if len(corpus.pauses)}
    kinds = {
        "a start for their pauses": lambda corpus: "start" in corpus.pauses,
        "a turn_id for their pauses": lambda corpus: "turn_id" in corpus.pauses,
        "timed turns": lambda corpus: len(corpus.turns) > 0,
    }
    for what, has in kinds.items():
        lacking = [shard for shard, corpus in paused.items() if not has(corpus)]
        if 0 < len(lacking) < len(paused):
            raise TurnlabError(
                f"Some shards have {what}, and these do not: {listed(lacking)}. Join shards of one kind."
            )


def _ids_clash(shards: Mapping[str, Corpus]) -> bool:
    seen: dict[str, set[str]] = defaultdict(set)
    for corpus in shards.values():
        for table, column in _IDS.items():
            rows = corpus.pauses if column == "turn_id" and corpus.turns.empty else getattr(corpus, table)
            own = set(rows[column].dropna().astype(str).tolist()) if column in rows else set()
            if not seen[column].isdisjoint(own):
                return True
            seen[column] |= own
    return False


def _renamed(corpus: Corpus, prefix: str, callers: pd.Series) -> Tables:
    """A shard's tables with these callers, and with ``prefix`` before every id."""
    renamed = {}
    for name in storage.TABLES:
        table = getattr(corpus, name)
        changes = {
            c: prefix + table[c].astype(str).where(table[c].notna())
            for c in _IDS.values()
            if c in table and len(table)
        }
        if "group" in table and len(table):
            changes["group"] = table["call_id"].astype(str).map(callers)
        if name == "health" and len(table):
            changes["detail"] = table["detail"].str.replace(copies.SAME_SOUND, copies.SAME_SOUND + prefix)
        renamed[name] = table.assign(**changes)
    return renamed


def _stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """In the order of the call ids, so that it does not matter how the archive was cut."""
    table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    return table.sort_values("call_id", kind="stable", ignore_index=True)


def _fill_slices(joined: Tables) -> None:
    """A slice that only some shards have is unknown in the others."""
    for column in joined["calls"].columns.drop(
        ["call_id", "group", tables.TRANSCRIBER, tables.LOG_FILE, *tables.AUDIO_COLUMNS], errors="ignore"
    ):
        for table in (joined[name] for name in ("calls", "pauses", "overlaps") if column in joined[name]):
            if column == "long_wait":
                table[column] = table[column].astype("boolean").fillna(False).astype(bool)
            elif pd.api.types.infer_dtype(table[column]) == "string":
                table[column] = one_spelling(table[column]).fillna("unknown")


def _copies(joined: Tables, shard_of: Mapping[str, str], *, by_sound: bool) -> list[Problem]:
    """The calls that another shard holds too. Each shard has dealt with its own copies."""
    calls = joined["calls"].to_dict("records")
    recorded = [call for call in calls if _has_sound(call)] if by_sound else []
    no_speech = joined["segments"][:0]
    known = parallel.ordered_map(
        lambda call: call_audio.measure_call(
            call, no_speech, timed_by_audio=False, offsets_known=True, sides_known=True
        ),
        recorded,
        title="Comparing shards",
    )
    faults = joined["health"]["call_id"].value_counts().to_dict()
    known.sort(key=lambda call: copies.preference(call, faults.get(call.call_id, 0)))
    whole_calls = all(isinstance(call.get("agent_audio"), str) for call in recorded)
    found = list(copies.check(known, parts=whole_calls))
    heard = {call.call_id for call in known}
    found += _same_pauses(joined["pauses"][~joined["pauses"]["call_id"].isin(heard)], shard_of)
    return [copy for copy in found if shard_of[copy.call_id] != shard_of[str(copy.original)]]


def _has_sound(call: Mapping[object, object]) -> bool:
    paths = [call.get(f"{party}_audio") for party in tables.SPEAKERS]
    return isinstance(paths[0], str) and all(Path(path).is_file() for path in paths if isinstance(path, str))


def _same_pauses(pauses: pd.DataFrame, shard_of: Mapping[str, str]) -> list[Problem]:
    """Without sound to go by, a copy has the id and the very pauses of a call in another shard."""
    first: dict[tuple[str, bytes], str] = {}
    found = []
    rows = pd.util.hash_pandas_object(pauses.filter(["start", "duration", "label"]), index=False).to_numpy()
    for call_id, own in pauses.groupby("call_id").indices.items():
        key = str(call_id).removeprefix(f"{shard_of[str(call_id)]}/"), rows[own].tobytes()
        if (original := first.setdefault(key, str(call_id))) != call_id:
            finding = f"It has the same id and pauses as {original}."
            found.append(Problem(str(call_id), problems.COPY, finding, (), original))
    return found


def _without_copies(joined: Tables, found: list[Problem]) -> Tables:
    if not found:
        return joined
    dropped = [copy.call_id for copy in found]
    kept = {name: table[~table["call_id"].isin(dropped)].copy() for name, table in joined.items()}
    return kept | {"health": _stacked([kept["health"], check.health_table(found)])}


def _own_notes(
    shards: Mapping[str, Corpus], calls: pd.DataFrame, shard_of: Mapping[str, str], clash: bool
) -> list[Finding]:
    recurring = int((calls["call_id"].map(shard_of).groupby(calls["group"]).nunique() > 1).sum())
    notes = [findings.shards_joined(len(shards), recurring)]
    if clash:
        notes.append(findings.ids_begin_with_shard())
    traits = {
        "are synthetic": lambda corpus: corpus.synthetic,
        "have audio": lambda corpus: corpus.has_audio,
        "have words": lambda corpus: len(corpus.words) > 0,
        "had their health checked": lambda corpus: corpus.health_checked,
    }
    for trait, has in traits.items():
        some = [shard for shard, corpus in shards.items() if has(corpus)]
        if 0 < len(some) < len(shards):
            notes.append(findings.only_some_shards(trait, some, len(shards)))
    return notes


def _merged_notes(shards: Mapping[str, Corpus]) -> list[str]:
    """Each note once, with the shards that it speaks of unless it speaks of all."""
    alike: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for shard, corpus in shards.items():
        for note in dict.fromkeys(corpus.notes):
            alike[re.sub(r"[\d,]*\d (call|clip|hold)s?", r"\1", note)][note].append(shard)
    notes = []
    for variants in alike.values():
        for note, where in list(variants.items())[:_MOST_ALIKE]:
            notes.append(note if len(where) == len(shards) else f"In {listed(where)}: {note}")
        if rest := {shard for where in list(variants.values())[_MOST_ALIKE:] for shard in where}:
            notes[-1] += f" The same goes for {counted(len(rest), 'more shard')}, with other counts."
    return notes
