"""``turnlab inspect``: what was understood of a file or a folder, in words."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab import formats
from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings.corpus import how_to_list_files
from turnlab._base.wording import counted, listed
from turnlab.corpus import prompts, sources, tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health.summary import health_summary, left_out
from turnlab.corpus.loading import detect, load
from turnlab.corpus.readers import pause_table, recordings
from turnlab.corpus.readers.call import SPARE, UNUSED
from turnlab.corpus.readers.survey import Survey, survey
from turnlab.formats import run_folder, turn_texts
from turnlab.formats.logs.records import Session
from turnlab.formats.logs.sessions import LOG_SUFFIXES, LogFile, read_sessions, records_in
from turnlab.formats.named_tables import lists_files
from turnlab.formats.table import TABLE_SUFFIXES

_SHOWN = 10
#: Of a larger folder, so many of the used files are listed, and as many of the others.
_FILES_SHOWN = 200


def inspect(source: str, table: Path | None = None, **options: Any) -> Iterator[str]:
    """The lines to print. ``table`` is a calls table to write, and ``options`` are those of ``load``."""
    path = Path(source).expanduser()
    if _holds_recordings(path):
        yield from _folder(path, table, **options)
    elif table is not None:
        raise TurnlabError(f"--table lists the files of one folder of recordings, and {source} is not one.")
    else:
        yield from _other(source, path, options)


def _holds_recordings(path: Path) -> bool:
    if path.is_file():
        return lists_files(path) and detect(path) == "recordings"
    if not path.is_dir() or (path / run_folder.NOTEBOOK).is_file():
        return False
    return list(sources.locate(path).paths.values()) == [path] and detect(path) == "recordings"


def _folder(
    path: Path,
    table: Path | None,
    *,
    caller: str | None = None,
    agent: str | None = None,
    time_unit: str | None = None,
    limit: int | None = None,
) -> Iterator[str]:
    """The table of files comes even if no call can be loaded, since that is when it is needed most."""
    if limit is not None:
        checks.require_count(limit, "limit")
    if table is not None and limit is not None:
        raise TurnlabError("--table lists the files of every call, so it cannot be used with --limit.")
    files, failure = survey(path, caller), None
    try:
        corpus = recordings.read(
            path,
            caller=caller,
            limit=limit,
            min_hold=tables.MIN_HOLD,
            agent=agent or "bot",
            time_unit=time_unit,
            on_error="exclude",
            surveyed=files,
        )
    except TurnlabError as error:
        failure = error
    yield from _files(files)
    if failure is None:
        yield from _corpus(corpus)
    elif table is None:
        raise failure
    else:
        yield str(failure).replace(how_to_list_files(shlex.quote(str(path))), "").replace("  ", " ")
    if table is not None:
        files.write(table)
        yield _how_to_edit(table)


def _files(files: Survey) -> Iterator[str]:
    rows = files.table()
    is_unused = rows["role"].isin([SPARE, UNUSED])
    shown = rows[is_unused.groupby(is_unused).cumcount() < _FILES_SHOWN]
    widths = [max([len(title), *shown[title].str.len()]) for title in rows.columns]
    for cells in [rows.columns, *shown.itertuples(index=False)]:
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()
    if len(shown) < len(rows):
        yield f"and {counted(len(rows) - len(shown), 'more file')}"
    yield ""


def _how_to_edit(table: Path) -> str:
    name = shlex.quote(str(table))
    return (
        f"\nWrote {table}, with a row for each call. Correct it in a spreadsheet or an editor:\n"
        "  - Give each call its audio_file or, if each party has a track, its caller_file and agent_file.\n"
        "    To join two tracks, move both into one row and delete the other row.\n"
        "  - Put its transcript under transcript_file and its logs under log_file, with ; between several.\n"
        "  - A path starts from the folder that the table is in.\n"
        f"Then use the table in place of the folder: turnlab inspect {name}, or -p corpus {name}"
    )


def _other(source: str, path: Path, options: dict[str, Any]) -> list[str]:
    if (path / run_folder.NOTEBOOK).is_file() and (path / run_folder.MANIFEST).is_file():
        run = run_folder.open_run(path)
        lines = [f"A run of {run.manifest['notebook']}", run.manifest.get("answer", "")]
        lines.append(f"Tables: {', '.join(run.tables)}")
    elif not path.is_file() or path.suffix.lower() not in formats.SUFFIXES or options.get("caller"):
        lines = _corpus(load(source, on_error="exclude", **options))
    elif _has(path, "pause_id", "score"):
        scores = formats.read_scores(path)
        pauses = counted(scores["pause_id"].nunique(), "pause")
        lines = [f"{counted(len(scores), 'score')} for {pauses}", *_rows(scores)]
    elif pause_table.find(path):
        corpus = load(path)
        lines = [*_corpus(corpus), *_rows(corpus.pauses)]
    elif path.stem.lower() == "calls" and path.suffix.lower() in TABLE_SUFFIXES:
        calls = formats.read_calls(path)
        lines = [f"A table of {counted(len(calls), 'call')}", *_rows(calls)]
    else:
        try:
            lines = _labels(path, options.get("time_unit"))
        except TurnlabError:
            texts = _logged_text(path) or turn_texts.read(path, options.get("time_unit"))
            if texts is None or not texts.lines:
                raise
            table = pd.DataFrame(texts.lines)
            table.attrs["notes"] = texts.notes
            lines = [
                f"{counted(len(table), 'line')} of text, to lay over a call's two channels",
                *_rows(table),
            ]
    return lines


def _logged_text(path: Path) -> turn_texts.TurnTexts | None:
    file = LogFile(path, path.name, path.stem)
    if path.suffix.lower() in LOG_SUFFIXES:
        sessions = read_sessions({file: list(records_in(file, Session("")))})
        if lines := [line for session in sessions for line in session.lines]:
            return turn_texts.TurnTexts(lines, True, [])
    return None


def _has(path: Path, *columns: str) -> bool:
    try:
        return len(formats.read_table(path, required=columns)) > 0
    except TurnlabError:
        return False


def _labels(path: Path, time_unit: str | None) -> list[str]:
    segments, words = (
        read(path, time_unit=time_unit) for read in (formats.read_segments, formats.read_words)
    )
    counts = f"{counted(len(segments), 'segment')}, {counted(len(words), 'timed word')}"
    lines = [f"Format {segments.attrs['format']}: {counts}"]
    if len(segments):
        speakers = (f"{name or '(none)'} ({n:,})" for name, n in segments["speaker"].value_counts().items())
        lines.append(f"From {segments['start'].min():.3f} s to {segments['end'].max():.3f} s")
        lines.append(f"Speakers: {listed(speakers, _SHOWN)}")
    return lines + _rows(segments)


def _corpus(corpus: Corpus) -> list[str]:
    calls = corpus.calls
    groups, minutes = counted(calls["group"].nunique(), "group"), calls["duration"].sum() / 60
    lines = [f"{corpus.title}: {counted(len(calls), 'call')} in {groups}, {minutes:,.1f} minutes"]
    for name in ("pauses", "overlaps"):
        counts = getattr(corpus, name)["label"].value_counts().sort_index()
        lines.append(
            f"{name.capitalize()}: {', '.join(f'{n:,} {label}' for label, n in counts.items()) or 'none'}"
        )
    said = corpus.segments.reindex(columns=["call_id", "text"]).dropna()
    with_text = {*said["call_id"][said["text"] != ""], *corpus.words["call_id"]}
    words = counted(len(corpus.words), "timed word")
    lines.append(f"Text: in {len(with_text):,} of {counted(len(calls), 'call')}, with {words}")
    shown = calls.filter(
        ["call_id", "group", "duration", "sample_rate", "codec", "caller_audio", "caller_channel"]
    )
    if "caller_audio" in shown:
        shown = shown.assign(caller_audio=shown["caller_audio"].map(lambda path: Path(path).name, "ignore"))
    shown.attrs["notes"] = [*corpus.notes, *prompts.caveats(corpus.pauses, corpus.turns, corpus.prompt_rules)]
    excluded = [*filter(None, [left_out(corpus)]), *(f"Excluded: {reason}" for reason in corpus.excluded)]
    return [*lines, *_rows(shown), *excluded, *_health(corpus)]


def _health(corpus: Corpus) -> list[str]:
    if len(corpus.health):
        rows = [f"  {row.call_id}: {row.problem}. {row.detail}" for row in corpus.health.itertuples()]
        return [health_summary(corpus), *rows]
    if corpus.health_checked:
        return ["The health check found no problem in the recordings."]
    if corpus.has_audio:
        return ["The recordings' health was not checked. To check it, inspect the folder of recordings."]
    return []


def _rows(table: pd.DataFrame) -> list[str]:
    lines = [table.head(_SHOWN).to_string(index=False, max_colwidth=50)] if len(table) else []
    if len(table) > _SHOWN:
        lines.append(f"and {len(table) - _SHOWN:,} more")
    return lines + [f"Note: {note}" for note in table.attrs.get("notes", [])]
