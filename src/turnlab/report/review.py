"""The `corpus` notebook's review: doubtful labels to hear, the reviewer, and what the corrections change."""

import html
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import files
from turnlab._base.wording import counted
from turnlab.analysis.menu_table import chosen
from turnlab.corpus.corpus import Corpus, label_hash
from turnlab.corpus.review.answers import Answers
from turnlab.corpus.review.corrections import read_corrections
from turnlab.corpus.review.page import PAGE, write_page
from turnlab.corpus.review.queue import HIDDEN_HOLD, LONG_HOLD, SOON, by_priority, make_queue
from turnlab.report import commands, kernel, listening, output

#: Seconds of a call that are played before a pause, at most of the pause, and after it.
_BEFORE, _LONGEST, _AFTER = 3.0, 6.0, 2.0
_WHY = {
    LONG_HOLD: "Long holds decide the budget.",
    HIDDEN_HOLD: f"The caller spoke again within {SOON:g} s of the reply, so it may be a hidden hold.",
}
#: The options of ``turnlab.load`` that have a flag of their own in ``turnlab review``.
LOAD_FLAGS = ("caller", "agent", "time_unit")


def least_certain(corpus: Corpus, count: int = 4, *, private: bool = False) -> None:
    """Show the least certain labels of pauses, each with its reason, timeline and player.

    Args:
        corpus: The labelled calls.
        count: How many to show. Each label and reason has its turn before one is shown twice.
        private: Whether to leave out the audio.
    """
    labels = by_priority(corpus)
    pauses = labels[(labels["kind"] == "pause") & labels["start"].notna()]
    if pauses.empty or (corpus.segments.empty and not corpus.has_audio):
        output.say("This corpus has no timeline and no audio, so its labels cannot be shown.")
        return
    pauses = pauses.sort_values("certainty", kind="stable")
    turn = pauses.groupby(["label", "reason"], dropna=False).cumcount()
    for pause in pauses.assign(turn=turn).sort_values("turn", kind="stable").head(count).itertuples():
        start, end = max(pause.start - _BEFORE, 0.0), min(pause.end, pause.start + _LONGEST) + _AFTER
        marks = {"this pause": pause.start}
        excerpt = listening.excerpt(corpus, pause.call_id, start, end, marks=marks, private=private)
        output.show(f"<p>{html.escape(_sentence(pause))}</p>{excerpt}", _sentence(pause))


def _sentence(pause: Any) -> str:
    reason = f"Reason: {pause.reason}." if pd.notna(pause.reason) else "Its source gives no reason."
    silence = f"{pause.end - pause.start:.2f} s of silence"
    return f"{pause.id} is labelled {pause.label} ({silence}). {reason} {_WHY.get(pause.why, '')}".rstrip()


def reviewer(
    corpus: Corpus, answers: str | Path = "", *, count: int = 120, seed: int = 0, private: bool = False
) -> Path | None:
    """Show the reviewer in JupyterLab, or under ``turnlab run`` store it as review.html.

    Args:
        corpus: The labelled calls.
        answers: An answers file to go on with, or an exported folder. In JupyterLab the default is a file
            under reviews/, which is written at the first answer.
        count: How many pauses a new review has. A third of them are a random sample.
        seed: Seeds that sample.
        private: True leaves the reviewer out, since it holds the callers' voices.

    Returns:
        Where the answers are, for ``corrections``. None if there can be none yet.

    Raises:
        TurnlabError: If the answers file is damaged, or is about other labels.
    """
    path = Path(answers).expanduser() if answers else None
    if private:
        output.say("The reviewer is left out of a private run, since it holds the callers' voices.")
    elif not corpus.has_audio or corpus.pauses.empty:
        output.say(
            "There is nothing to review by ear: it takes pauses, and the caller's audio in every call."
        )
    elif path is not None and (path.is_dir() or not kernel.is_interactive()):
        output.say(f"The answers are read from {path}.")
    elif kernel.is_interactive():
        from turnlab.report.review_widget import (
            Reviewer,
        )  # It is slow to import, and a run has no use for it.

        # The hash keeps apart the reviews of corpora that share a name.
        path = path or Path("reviews", f"{files.safe_name(corpus.name)}-{label_hash(corpus)[:8]}.json")
        begun = Answers.read(path, corpus) if path.exists() else _blank(corpus, count, seed)
        Reviewer(corpus, begun, path).show()
    elif page := output.stored_path(PAGE, ""):
        blank = _blank(corpus, count, seed)
        write_page(page, corpus, blank)
        text = (
            f"in this run's folder holds {counted(len(blank.pauses), 'pause')} to review. It opens in any "
            "browser, with no Python, and saves the answers as answers.json."
        )
        output.show(f'<a href="{PAGE}">{PAGE}</a> {html.escape(text)}', f"{PAGE} {text}", "next")
    else:
        output.say(f"The reviewer appears here in JupyterLab, and turnlab run writes it as {PAGE}.")
    return path


def _blank(corpus: Corpus, count: int, seed: int) -> Answers:
    queue = make_queue(corpus, count, None, seed, overlaps=False)
    return Answers.blank(corpus, queue.pauses, queue.sample)


def corrections(corpus: Corpus, answers: Path | None) -> Corpus | None:
    """Apply the answers so far, and say what they changed and how often the labels were wrong.

    Args:
        corpus: The calls that were reviewed.
        answers: What ``reviewer`` returned.

    Returns:
        The corrected corpus, which is not yet saved. None while there is no answer.

    Raises:
        TurnlabError: If the answers cannot be read, or are about other labels.
    """
    if answers is None or (kernel.is_interactive() and not _has_answers(corpus, answers)):
        again = " Answer some pauses above, then run this cell again." if answers else ""
        output.say(f"No label has been corrected here yet.{again}")
        return None
    corrected = read_corrections(corpus, answers)
    output.say(corrected.notes[-1])
    return corrected


def _has_answers(corpus: Corpus, path: Path) -> bool:
    return path.is_dir() or (path.exists() and bool(Answers.read(path, corpus).labels))


def before_and_after(before: pd.DataFrame, after: pd.DataFrame) -> None:
    """Show and store the recommendation on the old labels and on the corrected ones.

    Args:
        before: ``turnlab.analysis.menu`` on the labels that were reviewed.
        after: The same on the corrected labels.
    """
    rows = []
    for when, menu in {"before": before, "after": after}.items():
        row = chosen(menu)
        rows.append({"labels": when, "option": row.name, **row.drop(["detector", "policy", "recommended"])})
    output.answer(f"Before the corrections: {before.attrs['sentence']} After them: {after.attrs['sentence']}")
    output.table("before_and_after", pd.DataFrame(rows), show=False)


def next_steps(
    corpus: Corpus, source: str, options: Mapping[str, Any], answers: Path | None, *, private: bool = False
) -> None:
    """Show the commands that lead on from the review.

    Args:
        corpus: The calls.
        source: What they were loaded from.
        options: The options of ``turnlab.load`` that they were loaded with.
        answers: What ``reviewer`` returned.
        private: Whether this run is private, and so has no page for a reviewer.
    """
    options = {name: value for name, value in options.items() if value is not None}
    flags, choices = load_flags(options), commands.carried("frontier", commands.CHOICES)
    choices.pop("vad", None)  # Here it is only drawn.
    source = commands.findable(source)
    if answers is not None or (corpus.has_audio and not private):
        why = "Once there are answers, save the corrected labels as a new version."
        if answers is None:
            why = "Move the page's answers.json here, and save the corrected labels as a new version."
        out = commands.unused(f"{files.safe_name(Path(source).resolve().stem)}-reviewed")
        where = answers.resolve() if answers and kernel.is_interactive() else answers or "answers.json"
        commands.next_step(why, "review", "import", source, where, *flags, "--out", out, **choices)
    elif corpus.has_audio:
        why = "Write a page on which to check the labels by ear."
        words = ["review", "export", source, *flags, "--out", commands.unused("check")]
        commands.next_step(why, *words, **choices)
    why = "If the labels sound right as they are, see your options."
    commands.next_step(why, "run", "frontier", vad=None)


def load_flags(options: Mapping[str, Any]) -> list[str]:
    """Options of ``turnlab.load`` as the words that give them to ``turnlab review``."""
    words = []
    for name in LOAD_FLAGS:
        if name in options:
            words += [f"--{name.replace('_', '-')}", str(options[name])]
    if others := {name: value for name, value in options.items() if name not in LOAD_FLAGS}:
        words += ["--load-options", json.dumps(others, default=str)]
    return words
