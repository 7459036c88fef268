"""The ``prompt`` of each pause: what the agent had asked when the caller's turn began."""

import functools
import re
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import export as findings
from turnlab.corpus.utterances import is_english
from turnlab.live.prompts import PROMPT_RULES, prompt_of

PROMPTS = ("yes_no", "dictation", "open", "none")
#: The column of ``pauses`` that says where a prompt came from: "words", "task", "given" or "none".
SOURCE = "prompt_source"
#: What these two columns may hold. One that holds anything else, such as a version, is the user's own.
_VALUES = {"prompt": (*PROMPTS, "unknown"), SOURCE: ("given", "words", "task", "none")}

_TASK_RULES = {
    "dictation": r"\b(dictation|numbers?|digits|code|pin|id|phone|date|dob|address|e ?mail|zip|spell\w*)\b",
    "yes_no": r"\b(yes ?(or )?no|confirm(ation)?|consent)\b",
    "open": r"\b(open|choice|request|reason)\b",
}
#: Python's own syntax, which JavaScript refuses or reads as something else.
_PYTHON_ONLY = re.compile(r"\(\?(?![:=!]|<[=!])|\\[AZ]|[*+?}]\+|\{,")

#: An export may go by prompts if the agent's words gave at least this share of them.
_FOUND_LIVE = 0.9

Rules = dict[str, list[str]]


class _Calls(Protocol):
    """The part of a corpus that ``live_rules`` reads."""

    @property
    def pauses(self) -> pd.DataFrame: ...
    @property
    def turns(self) -> pd.DataFrame: ...
    @property
    def prompt_rules(self) -> Rules: ...


def rules_from(given: Mapping[str, Any]) -> Rules:
    """The built-in rules with a user's patterns added, or with ``replace: true`` the user's alone.

    >>> rules_from({"yes_no": ["^ist "], "replace": True})
    {'yes_no': ['^ist ']}
    """
    if not isinstance(given, Mapping) or not isinstance(given.get("replace", False), bool):
        raise TurnlabError(
            'prompt_rules gives patterns for each kind, as in {"dictation": ["licence plate"]}, and '
            f'"replace": True to drop the built-in ones. It is {given!r}.'
        )
    rules = {} if given.get("replace") else {kind: list(own) for kind, own in PROMPT_RULES.items()}
    for kind, patterns in given.items():
        if kind == "replace":
            continue
        checks.require_choice(kind, "A kind of prompt_rules", tuple(PROMPT_RULES))
        patterns = patterns if isinstance(patterns, list | tuple) else [patterns]
        for pattern in patterns:
            _check_pattern(kind, pattern)
        rules[kind] = list(dict.fromkeys([*rules.get(kind, []), *patterns]))
    return rules


def own_patterns(rules: Mapping[str, list[str]]) -> Rules:
    """The patterns that are not built in. A release only adds built-in patterns, so this holds for old rules.

    >>> own_patterns(rules_from({"yes_no": "^ist "}))
    {'yes_no': ['^ist ']}
    """
    own = {kind: [each for each in rules[kind] if each not in PROMPT_RULES.get(kind, [])] for kind in rules}
    return {kind: patterns for kind, patterns in own.items() if patterns}


def live_rules(corpus: _Calls) -> Rules | None:
    """The patterns with which a live agent would find the prompts of these calls, or None if it cannot.

    A live agent has only its own words to go by. So it cannot find prompts that came from a column of the
    user's, and it needs patterns for the language of the calls.
    """
    if SOURCE not in corpus.pauses:
        return None
    asked = corpus.pauses.loc[agent_turns(corpus.pauses, corpus.turns).index]
    from_words, english = asked[SOURCE] == "words", _in_english(asked)
    if (from_words & english).mean() >= _FOUND_LIVE:
        return corpus.prompt_rules
    if (from_words & ~english).mean() >= _FOUND_LIVE:
        return own_patterns(corpus.prompt_rules) or None
    return None


def _in_english(pauses: pd.DataFrame) -> pd.Series:
    if "language" not in pauses:
        return pd.Series(True, index=pauses.index)
    return pauses["language"].astype(str).map(functools.cache(is_english)).astype(bool)


def _check_pattern(kind: str, pattern: object) -> None:
    what = f"In prompt_rules, the {kind} pattern {pattern!r}"
    if not isinstance(pattern, str) or not pattern:
        raise TurnlabError(f"{what} must be text, and not empty.")
    if "\b" in pattern:
        raise TurnlabError(
            f"{what} holds a backspace. Write \\b in a raw string, or in YAML's single quotes."
        )
    try:
        re.compile(pattern)
    except re.error as error:
        raise TurnlabError(f"{what} is no regular expression: {error}.") from error
    if found := _PYTHON_ONLY.search(re.sub(r"\\[^AZ]", "x", pattern)):
        raise TurnlabError(f"{what} must also be valid JavaScript, so leave out the part with {found[0]}.")


def own_columns(pauses: pd.DataFrame) -> list[str]:
    """The user's columns that have the name of ``prompt`` or ``SOURCE``, and another meaning."""
    return [
        name
        for name, known in _VALUES.items()
        if name in pauses and not pauses[name].dropna().isin(known).all()
    ]


def caveats(pauses: pd.DataFrame, turns: pd.DataFrame, rules: Rules) -> list[str]:
    """What a reader must know of the prompts: where the agent's words are missing, or are not English."""
    notes = []
    asked = pauses.loc[agent_turns(pauses, turns).index]
    has_rules = _in_english(asked) | bool(own_patterns(rules))
    if unknown := int((asked["prompt"][has_rules] == "none").sum()):
        notes.append(str(findings.prompts_unknown(unknown, len(asked))))
    if not has_rules.all():
        notes.append(
            str(findings.prompts_not_english(sorted(set(asked["language"][~has_rules].astype(str)))))
        )
    return notes


def with_prompts(
    pauses: pd.DataFrame, turns: pd.DataFrame, segments: pd.DataFrame, words: pd.DataFrame, rules: Rules
) -> pd.DataFrame:
    """The pauses with ``prompt`` and ``SOURCE``. A user's own prompts come first, then words, then tasks.

    Words come before tasks because they are what an export goes by. The built-in patterns are for English,
    so in another language only the user's own apply.
    """
    nothing = pd.Series("none", index=pauses.index)
    given = pauses["prompt"].astype(object) if "prompt" in pauses else nothing
    if SOURCE in pauses and len(segments):
        given = given.where(pauses[SOURCE] == "given")
    own = own_patterns(rules)

    @functools.cache
    def kind_of(text: str, english: bool) -> str:
        if english:
            return prompt_of(text, rules)
        return prompt_of(text, own) if own else "none"

    texts = agent_texts(pauses, turns, segments, words)
    found = {
        "given": given.where(given.isin(PROMPTS), "none"),
        "words": pd.Series(list(map(kind_of, texts, _in_english(pauses))), index=pauses.index, dtype=object),
        "task": pauses["task"].astype(str).map(_kind_of_task) if "task" in pauses else nothing,
    }
    known = [(kinds != "none").to_numpy() for kinds in found.values()]
    prompt = np.select(known, [kinds.to_numpy(dtype=object) for kinds in found.values()], "none")
    columns = {"prompt": prompt, SOURCE: np.select(known, list(found), "none")}
    return pauses.assign(**columns).astype(dict.fromkeys(columns, str))


@functools.lru_cache(maxsize=256)
def _kind_of_task(task: object) -> str:
    name = re.sub(r"[\W_]+", " ", str(task).lower())
    return next((kind for kind, pattern in _TASK_RULES.items() if re.search(pattern, name)), "none")


def agent_turns(pauses: pd.DataFrame, turns: pd.DataFrame) -> pd.DataFrame:
    """For each pause that follows one, the agent's last turn to begin before the caller's turn did.

    So a reply that cut the caller off is not the prompt of the rest of their turn: with a longer wait it
    would never have been spoken. Gives ``call_id``, ``start``, ``end`` and ``pause_start``.
    """
    agents = turns.loc[turns["speaker"] == "agent", ["call_id", "start", "end"]]
    if agents.empty or not {"start", "turn_id"} <= set(pauses):
        return pd.DataFrame(columns=["call_id", "start", "end", "pause_start"])
    opened = pauses["turn_id"].map(dict(zip(turns["turn_id"], turns["start"], strict=True)))
    own = pd.DataFrame({"call_id": pauses["call_id"], "opened": opened, "pause_start": pauses["start"]})
    own = own.dropna().astype({"call_id": object, "opened": float}).sort_values("opened")
    agents = agents.astype({"call_id": object, "start": float}).sort_values("start")
    found = pd.merge_asof(own, agents, left_on="opened", right_on="start", by="call_id")
    return found.set_index(own.index).drop(columns="opened").dropna()


def agent_texts(
    pauses: pd.DataFrame, turns: pd.DataFrame, segments: pd.DataFrame, words: pd.DataFrame
) -> pd.Series:
    """For each pause, what the agent had said of its turn in ``agent_turns`` when the pause began."""
    spoken = _agent_words(segments, words)
    texts: dict[Any, str] = {}
    for call_id, own in agent_turns(pauses, turns).groupby("call_id"):
        if call_id not in spoken:
            continue
        times, said = spoken[call_id]
        first = times.searchsorted(own["start"].to_numpy())
        last = times.searchsorted(np.minimum(own["end"], own["pause_start"]).to_numpy(), side="right")
        texts.update(
            zip(own.index, (" ".join(said[a:b]) for a, b in zip(first, last, strict=True)), strict=True)
        )
    return pd.Series([texts.get(row, "") for row in pauses.index], index=pauses.index, dtype=object)


def _agent_words(segments: pd.DataFrame, words: pd.DataFrame) -> dict[Any, tuple[np.ndarray, list[str]]]:
    """For each call, the middle of each word of the agent, and its text. Untimed ones are spread evenly."""
    spoken: dict[Any, tuple[np.ndarray, list[str]]] = {}
    for table in (segments, words):
        if "text" not in table:
            continue
        own = table[(table["speaker"] == "agent") & (table["text"].fillna("") != "")]
        own = own.reset_index(drop=True)
        split = own["text"].astype(str).str.split().explode().dropna() if table is segments else own["text"]
        rows, place = own.loc[split.index], split.groupby(level=0)
        share = (place.cumcount() + 0.5) / place.transform("size")
        rows = rows.assign(text=split, time=rows["start"] + share * (rows["end"] - rows["start"]))
        for call_id, call in rows.sort_values("time", kind="stable").groupby("call_id"):
            # Timed words win, unless they leave out part of what the segments hold.
            if call_id not in spoken or len(call) >= len(spoken[call_id][1]):
                spoken[call_id] = call["time"].to_numpy(dtype=float), call["text"].astype(str).tolist()
    return spoken
