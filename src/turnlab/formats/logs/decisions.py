"""The decision log that an export of turnlab writes. docs/deploying.md gives the format."""

import json
from math import isnan
from typing import Any

import pydantic

from turnlab._base.errors import TurnlabError
from turnlab._base.findings import log_readers as findings
from turnlab.core.policies import ByState, Curve, Policy
from turnlab.formats.logs import validation
from turnlab.formats.logs.records import Record, Session
from turnlab.formats.logs.setting import LoggedSetting

FORMAT, VERSION = "turnlab-decisions", 2
RUNTIME = "turnlab"
#: The log's causes that ``turnlab.evaluate`` has another word for.
_CAUSES = {"score": "model"}


class _Detector(pydantic.BaseModel, coerce_numbers_to_str=True):
    name: str
    version: str | None = None


class _Setting(pydantic.BaseModel):
    threshold: float | None = None
    delay: float | None = None
    timeout: float
    curve: list[tuple[float, float]] | None = None

    def policy(self) -> Policy | Curve:
        if self.curve:
            return Curve(tuple(self.curve))
        return Policy(self.threshold, self.timeout if self.delay is None else self.delay, self.timeout)


class _Header(pydantic.BaseModel, coerce_numbers_to_str=True):
    """The line with which each call begins."""

    version: int
    runtime: str = "the runtime"
    runtime_version: str | None = None
    detector: _Detector | None = None
    setting: _Setting | None = None
    #: From version 2 on: the setting of each dialogue state. ``setting`` then serves any other.
    by: str = "state"
    by_value: dict[str, _Setting | None] = {}
    options: dict[str, Any] | None = None
    long_wait: bool = False


def is_line(record: Record) -> bool:
    """Whether a record belongs to a decision log."""
    return record.data.get("format") == FORMAT or _is_decision(record)


def _is_decision(record: Record) -> bool:
    return "call" in record.data and str(record.data.get("type")).strip().lower() == "decision"


def read(session: Session) -> None:
    """Read one call's lines.

    Raises:
        TurnlabError: If the line that begins the call is absent, damaged, repeated with other content, or
            of a newer format. Without it, a call served with the long wait would pass for an ordinary one.
    """
    lines = [record for record in session.records if is_line(record)]
    if not lines:
        return
    headers = [_header(line) for line in lines if line.data.get("format") == FORMAT]
    call = f"{lines[0].file}: the call {lines[0].data.get('call')!r}"
    if not headers:
        raise TurnlabError(f'{call} has decisions, but no line with "type": "call". Give the whole log.')
    if any(header != headers[0] for header in headers):
        raise TurnlabError(f"{call} begins twice, with different settings. Give each call a name of its own.")
    session.runtime, session.recording_start = RUNTIME, 0.0
    session.files |= {line.file for line in lines}
    session.sdk_version, session.long_wait = headers[0].runtime_version, headers[0].long_wait
    session.setting = _setting(headers[0], call)
    if len(headers) > 1:
        session.findings.append(findings.call_begins_again(call, len(headers)))
    for line in lines:
        if _is_decision(line):
            _decision(session, line)


def _header(line: Record) -> _Header:
    place, version = f"{line.file}, {line.row}", line.data.get("version")
    if isinstance(version, int) and version > VERSION:
        raise TurnlabError(
            f"{place}: this decision log has format {version}, not {VERSION}. Upgrade turnlab."
        )
    try:
        return _Header.model_validate(line.data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise TurnlabError(f"{place}: {field}: {first['msg']}. Give the log as it was written.") from None


def _setting(header: _Header, call: str) -> LoggedSetting:
    try:
        policy: Any = header.setting and header.setting.policy()
        if policy and header.by_value:
            own = {state: each.policy() for state, each in header.by_value.items() if each}
            policy = ByState(header.by, own, policy)
    except TurnlabError as error:
        raise TurnlabError(f"{call}: {error}") from None
    detector = header.detector or _Detector(name="silence")
    options = f"{header.runtime} with {json.dumps(header.options) if header.options else 'unstated options'}"
    return LoggedSetting(policy, detector.name, detector.version or "", options, runtime=header.runtime)


def _decision(session: Session, line: Record) -> None:
    time = validation.audio_time(session, line, "time")
    action, cause = str(line.data.get("action")).strip().lower(), str(line.data.get("cause") or "logged")
    session.add("decisions", time=time, action=action, cause=cause)
    if action not in ("commit", "wait"):
        return
    speech_end, score = session.number(line, "speech_end"), session.number(line, "score")
    validation.add_edge(session, "end", speech_end)
    scored_at = session.number(line, "score_time")
    if isnan(scored_at):
        scored_at = time
    if not isnan(score + scored_at):  # A detector's scores need not lie between 0 and 1.
        session.add("predictions", time=scored_at, probability=score)
    if action == "commit":
        logged_at = speech_end if isnan(time) else time
        commit = validation.add_commit(session, logged_at, time, speech_end=speech_end)
        commit.update(cause=_CAUSES.get(cause, cause), score=score)
