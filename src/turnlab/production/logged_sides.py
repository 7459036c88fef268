"""The decisions that two bots logged, added to a comparison of their recordings."""

import dataclasses

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import comparing
from turnlab.analysis.contrast import SIDES, Contrast
from turnlab.corpus.corpus import Corpus
from turnlab.formats.logs.setting import turns_by_setting
from turnlab.production.deployment import align
from turnlab.production.logs import read_logs

_DECISIONS = ["fire", "cause", "verdict", "latency", "latest", "mid_speech"]


def with_logs(sides: Contrast) -> Contrast:
    """Judge each side that is a folder of calls by the logs that came with it, if there are any.

    Args:
        sides: What ``turnlab.analysis.contrast`` returns. A side that is a run or a setting stays as it is.

    Returns:
        The same sides, with a ``verdict`` for each pause that a log can judge, and without the calls that
        an export served with its long wait. Its findings say which logs were used, or why none was.
    """
    tables = [sides.baseline, sides.candidate]
    descriptions, findings = list(sides.descriptions), list(sides.findings)
    settings = []
    for number, corpus in enumerate(sides.sources):
        if not isinstance(corpus, Corpus):
            continue
        try:
            logs = read_logs(corpus)
        except TurnlabError:
            findings.append(comparing.side_has_no_logs(SIDES[number]))
            continue
        try:
            deployed = align(logs, corpus)
            deployed.require_agreement()
        except TurnlabError as error:
            findings.append(comparing.logs_not_used(SIDES[number], str(error)))
            continue
        served, pauses = deployed.served, tables[number]
        long_wait = set(deployed.outcomes["call_id"]) - set(served["call_id"])
        pauses = pauses[~pauses["call_id"].isin(long_wait)].drop(columns=_DECISIONS, errors="ignore")
        tables[number] = pauses.join(served.set_index("pause_id")[_DECISIONS], on="pause_id")
        if long_wait:
            findings.append(comparing.long_wait_calls_left_out(SIDES[number], len(long_wait)))
        if deployed.omissions:
            findings.append(comparing.logs_incomplete(SIDES[number], deployed.omissions))
        if uses := turns_by_setting(deployed.settings, deployed.commits):
            descriptions[number] += f" ({'mostly ' if len(uses) > 1 else ''}{uses[0].setting})"
            settings.append(uses[0].setting)
    if len(settings) == 2 and settings[0] == settings[1]:
        findings.append(comparing.same_setting_logged(str(settings[0])))
    return dataclasses.replace(
        sides,
        baseline=tables[0],
        candidate=tables[1],
        descriptions=tuple(descriptions),
        findings=tuple(findings),
    )
