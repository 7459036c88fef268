"""The reviewer in a notebook or a run folder, and the command that saves its corrections."""

import html
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus, label_hash
from turnlab.corpus.review.answers import Answers
from turnlab.corpus.review.page import PAGE, write_page
from turnlab.corpus.review.queue import make_queue
from turnlab.report import commands, kernel, output

#: The options of ``turnlab.load`` that have a flag of their own in ``turnlab review``.
LOAD_FLAGS = ("caller", "agent", "time_unit")


def reviewer(
    corpus: Corpus, answers: str | Path = "", *, count: int = 120, seed: int = 0, private: bool = False
) -> Path | None:
    """Show a player in which you listen to pauses and say whether the caller had finished.

    In JupyterLab it appears in the notebook. Under ``turnlab run`` it is stored as review.html, which opens
    in any browser. If the notebook has a ``corpus`` parameter, the command that saves the corrected labels is
    shown too.

    Args:
        corpus: The labelled calls.
        answers: The answers file of a review that was already begun, or a folder from ``export_labels``. In
            JupyterLab the default is a file under reviews/, which is created when you give the first answer.
        count: How many pauses a new review has. A third of them are a random sample, from which the error
            rate of all labels is estimated.
        seed: The random seed of that sample.
        private: Pass True to leave the player out, because it contains the callers' voices.

    Returns:
        The path of the answers, to pass to ``read_corrections``. In JupyterLab that file may not exist yet.
        The result is None if no path was given and no review was opened in JupyterLab.

    Raises:
        TurnlabError: If the answers file is missing or damaged, or is about other labels.
    """
    path = Path(answers).expanduser() if answers else None
    if path is not None and not path.exists() and not kernel.is_interactive():
        raise TurnlabError(f"answers names {path}, which does not exist. Give the reviewer's answers.json.")
    if private:
        output.say("The reviewer is left out of a private run, since it holds the callers' voices.")
    elif not corpus.has_audio or corpus.pauses.empty:
        output.say(
            "There is nothing to review by ear: it takes pauses, and the caller's audio in every call."
        )
    elif path is not None and (path.is_dir() or not kernel.is_interactive()):
        output.say(f"The answers are read from {path}.")
    elif kernel.is_interactive():
        from turnlab.report.review_widget import Reviewer  # It is slow to import.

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
    _next_step(corpus, path, private)
    return path


def _blank(corpus: Corpus, count: int, seed: int) -> Answers:
    queue = make_queue(corpus, count, None, seed, overlaps=False)
    return Answers.blank(corpus, queue.pauses, queue.sample)


def _next_step(corpus: Corpus, answers: Path | None, private: bool) -> None:
    """The ``turnlab review`` command for the notebook's calls. It carries today's setting past the review."""
    given = kernel.variables()
    source = given.get("corpus")
    if not isinstance(source, str | Path):
        return
    options = commands.carried("corpus", ("caller", "agent", "condition", "limit"))
    flags = load_flags(options | given.get("load_options", {}))
    choices = commands.carried("frontier", commands.CHOICES)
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


def load_flags(options: Mapping[str, Any]) -> list[str]:
    """Options of ``turnlab.load`` as the words that give them to ``turnlab review``."""
    words = []
    for name in LOAD_FLAGS:
        if name in options:
            words += [f"--{name.replace('_', '-')}", str(options[name])]
    if others := {name: value for name, value in options.items() if name not in LOAD_FLAGS}:
        words += ["--load-options", json.dumps(others, default=str)]
    return words
