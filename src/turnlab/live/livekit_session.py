"""An export's entry points for LiveKit Agents, and the waits of one session."""

import asyncio
import contextlib
import contextvars
import logging
import warnings
from typing import Any

from .base import IN_USE, BaseExport
from .call import Call
from .livekit_detector import ASKED_AFTER, PolicyDetector, interface_change, misses_flush, windows_in
from .livekit_options import CALL_KEYWORDS, GIVEN, options_for, watch_agents
from .policies import Policies, read_policy
from .prompts import LivePrompt
from .timing import WINDOW

logger = logging.getLogger("turnlab.export")

#: A session that the export has not met after this many seconds is reported.
_WATCH_WITHIN = 5.0
#: Tells ``watch`` the waits that ``session_options`` made for this call.
_LATEST: "contextvars.ContextVar[SessionWaits | None]" = contextvars.ContextVar("latest", default=None)


class Export(BaseExport):
    runtime = "livekit"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if self.uses_detector and (change := interface_change()):
            raise ImportError(
                f"This export cannot work on livekit-agents {self.installed}, whose interface for turn "
                f"detectors has changed: {change}. Install a release that RUNTIME lists as tested."
            )
        if self.uses_detector and misses_flush():
            warnings.warn(
                f"On livekit-agents {self.installed}, this export cannot flush a recogniser that has "
                "manual_flush. If yours has, its delay is added to every wait. Install a release that "
                "RUNTIME lists as tested.",
                RuntimeWarning,
                stacklevel=2,
            )

    def session_options(self, setting: Any = IN_USE, **own: Any) -> dict[str, Any]:
        """The keywords of ``AgentSession`` for one call: your ``own``, with the setting laid over them."""
        ours = {name: own.pop(name) for name in CALL_KEYWORDS if name in own}
        setting = self.in_use if setting is IN_USE else setting
        if own.get("detector") is not None and Policies(setting or {}).reads_scores:
            raise TypeError("This setting was measured with the export's own detector. Leave detector= out.")
        options: dict[str, Any] = options_for(setting, **own)
        self.follow(options, GIVEN.get()[0], **ours)
        return options

    def follow(self, options: dict[str, Any], setting: Any, **ours: Any) -> None:
        """Add to a session's ``options`` what the setting's policy, or the decision log, needs."""
        _LATEST.set(None)
        if setting is None:
            return
        scored = Policies(setting).reads_scores
        call = self.new_call(setting, scored=scored, header=_header(setting), **ours)
        waits, handling = SessionWaits(setting, call, LivePrompt(self.prompts)), options["turn_handling"]
        if scored or (call.log and self._can_log(setting)):
            handling["turn_detection"] = waits.detector = PolicyDetector(call, setting["vad"], waits)
        else:
            call.long_wait = None
        if "policy" in setting or call.long_wait:
            handling["endpointing"] = {**handling.get("endpointing", {}), **waits.endpointing()}
        if "policy" in setting:
            _LATEST.set(waits)
            with contextlib.suppress(RuntimeError):  # Options may be built before the event loop runs.
                asyncio.get_running_loop().call_later(_WATCH_WITHIN, waits.report_no_session)

    def watch(self, session: Any, setting: Any = None) -> None:
        """Let the export follow the session. Call it right after you build that, and before it starts.

        The session's own setting is used, whatever ``setting`` is.
        """
        watch_agents(session)
        if waits := _waits_of(session):
            waits.attach(session)

    def switch(self, session: Any, state: str) -> None:
        """Take the waits that were chosen for this state, from the caller's next pause on."""
        if waits := _waits_of(session):
            waits.attach(session)
            waits.switch(str(state))

    def _can_log(self, setting: dict[str, Any]) -> bool:
        is_plain = setting.get("turn_detection") == "vad"
        if not is_plain or windows_in(setting["vad"]["min_silence_duration"]) < ASKED_AFTER:
            logger.error(
                "This call is not logged. The decision log needs the export's own detector, or a plain "
                "timeout with a min_silence_duration of 0.25 or more. Use LiveKit's session reports instead."
            )
            return False
        if change := interface_change():
            logger.error("This call is not logged: on livekit-agents %s, %s.", self.installed, change)
        return change is None


class SessionWaits:
    """Keeps the endpointing delays of one session in step with its policy.

    A policy's short delay is safe only while the detector holds its answer back. So a session starts with the
    fallback wait, gets the policy's delays while the detector is listening, and loses them when it stops.
    """

    def __init__(self, setting: dict[str, Any], call: Call, prompt: LivePrompt) -> None:
        self.detector: PolicyDetector | None = None
        self._setting, self._call, self._prompt = setting, call, prompt
        self._session: Any = None
        self._applied: dict[str, Any] = {}
        self._messages: list[tuple[Any, str]] = []
        self._has_reported = False

    def endpointing(self) -> dict[str, Any]:
        """The options that the session should have now."""
        call, policies = self._call, self._call.policies
        if call.long_wait:
            return {"mode": "fixed", "min_delay": call.long_wait, "max_delay": call.long_wait}
        if self._session is None or self._detector_is_unused():
            return {"min_delay": policies.fallback_wait, "max_delay": policies.longest_wait}
        if "delay" not in self._setting["policy"] and not policies.reads_scores:
            # A plain timeout is a min_delay. Only a model that an Agent brings would choose max_delay.
            return {"min_delay": policies.current.timeout, "max_delay": policies.longest_wait}
        return {"min_delay": policies.current.delay, "max_delay": policies.current.timeout}

    def attach(self, session: Any) -> None:
        """Follow the session if it is new, and bring its delays up to date."""
        if self._session is None and session is not None and "policy" in self._setting:
            self._session = session
            session.turnlab_waits = self
            self._listen("user_state_changed", self._on_caller_state)
            self._listen("agent_state_changed", self._on_agent_state)
            self._listen("user_input_transcribed", self._on_transcript)
            self._listen("conversation_item_added", self._on_message)
        self._apply()

    def switch(self, state: str) -> None:
        self._call.policies.state = state
        self._apply()

    def report_no_session(self) -> None:
        if self._session is None:
            logger.error(
                "watch(session) was not called, so the export's policy is not running. Each turn waits %g s.",
                self._call.policies.fallback_wait,
            )

    def _detector_is_unused(self) -> bool:
        return bool(self._call.scorer and self.detector and not self.detector.is_listening)

    def _apply(self) -> None:
        if self._session is not None and self.endpointing() != self._applied:
            self._applied = self.endpointing()
            self._session.update_options(endpointing_opts=self._applied)

    def _listen(self, name: str, handle: Any) -> None:
        def safely(event: Any) -> None:
            with self._call.falling_back():
                handle(event)

        self._session.on(name, safely)

    def _on_caller_state(self, event: Any) -> None:
        if event.old_state == "speaking":
            self._prompt.caller_stopped()
        self._follow_prompt()
        if event.new_state != "speaking":
            return
        self._prompt.caller_started()
        self._call.policies.report_missing_state()
        if self._detector_is_unused() and not self._has_reported:
            self._has_reported = True
            logger.error(
                "LiveKit is not using the export's turn detector, so each turn waits at least %g s. Does the "
                "Agent have a turn_detection of its own?",
                self._call.policies.fallback_wait,
            )

    def _on_agent_state(self, event: Any) -> None:
        call = self._call
        if event.new_state == "speaking":
            self._prompt.agent_started()
            call.transcript.started("agent", call.now, new_turn=False)
        else:
            self._prompt.agent_stopped()
            call.transcript.stopped("agent", call.now)

    def _on_transcript(self, event: Any) -> None:
        self._call.transcript.said("caller", event.transcript, self._call.now, final=event.is_final)
        self._prompt.caller_said(event.transcript)
        self._follow_prompt()

    def _on_message(self, event: Any) -> None:
        role, text = getattr(event.item, "role", None), getattr(event.item, "text_content", None) or ""
        self._messages.append((role, text))
        if role == "assistant":
            self._prompt.agent_stopped()  # A reply becomes a message when it has been played or interrupted.
            self._call.transcript.said("agent", text, self._call.now)
            self._prompt.read(self._messages)
            self._follow_prompt()

    def _follow_prompt(self) -> None:
        if self._call.policies.follows_prompts:
            self.switch(self._prompt.current)


def _waits_of(session: Any) -> Any:
    """The ``SessionWaits`` of a session, or None if its setting has no policy."""
    if isinstance(session.turn_detection, PolicyDetector):
        return session.turn_detection.waits
    return getattr(session, "turnlab_waits", None) or _LATEST.get()


def _header(setting: dict[str, Any]) -> dict[str, Any]:
    """What the decision log says of a setting: its waits from the end of speech, if those are fixed."""
    endpointing = setting["turn_handling"].get("endpointing", {})
    if endpointing.get("mode") != "fixed" or setting.get("turn_detection") not in ("vad", "audio"):
        return {"setting": None}
    silence = round(windows_in(setting["vad"]["min_silence_duration"]) * WINDOW, 9)

    def logged(values: dict[str, Any]) -> dict[str, Any]:
        policy = read_policy(values)
        if policy.curve:
            return {"curve": values["curve"], "delay": policy.delay, "timeout": policy.timeout}
        threshold = values.get("threshold", values.get("unlikely_threshold"))
        return {
            "threshold": threshold,
            "delay": max(policy.delay, silence),
            "timeout": max(policy.timeout, silence),
        }

    header: dict[str, Any] = {
        "setting": logged(setting.get("policy") or {"timeout": endpointing["min_delay"]})
    }
    if "by" in setting:
        header["by"] = setting["by"]
        header["by_value"] = {state: logged(values) for state, values in setting["policy_by_state"].items()}
    return header
