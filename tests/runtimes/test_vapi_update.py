"""The commands of a Vapi export, run against a local server that keeps one assistant as Vapi would."""

import copy
import http.server
import json
import os
import subprocess
import threading

import pytest

from tests.support.vapi_calls import ASSISTANT, KEY, OWN_RULE, TUNED, call_object, needs
from turnlab.runtimes import Vapi, export, setting_of

pytestmark = needs("sh", "curl", "jq")
LATER_RULE = {"type": "assistant", "regex": 'it\'s "$HOME"', "timeoutSeconds": 4}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({})

    def do_PATCH(self):
        self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def answer(self, fields):
        server = self.server
        server.methods.append(self.command)
        is_known = (self.path, self.headers["Authorization"]) == (f"/assistant/{TUNED['id']}", "Bearer k3y")
        if accepted := is_known and self.command != server.failing:
            server.assistant |= fields  # Each field is replaced whole.
        self.send_response(200 if accepted else 400)
        self.end_headers()
        self.wfile.write(json.dumps(server.assistant if accepted else {"message": "refused"}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.assistant, server.methods, server.failing = copy.deepcopy(TUNED), [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(server, tmp_path):
    """Run a command of an export, in the export's folder."""

    def run(update, command):
        (tmp_path / update.name).write_text(update.text)
        assert "${VAPI_BASE_URL:-" in json.loads(update.text)[command]
        variables = {"PATH": os.environ["PATH"], "VAPI_API_KEY": "k3y", "VAPI_ASSISTANT_ID": TUNED["id"]}
        variables["VAPI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
        line = ["sh", "-c", update.usage.replace(".apply", f".{command}")]
        return subprocess.run(line, cwd=tmp_path, env=variables, text=True, capture_output=True)

    return run


def update_of(today, previous=None, **changes):
    changes = changes or {"dictation_seconds": 2.0, "on_punctuation_seconds": 0.3}
    return export(today.grid(**changes)[0], previous=previous)


@pytest.mark.parametrize("today", [setting_of("vapi", TUNED), Vapi()], ids=["known", "unknown"])
def test_what_was_edited_since_the_calls_survives_and_is_rolled_back_to(server, run, today, tmp_path):
    plan = server.assistant["startSpeakingPlan"]
    plan["customEndpointingRules"].append(LATER_RULE)
    plan |= {"waitSeconds": 0.9, "transcriptionEndpointingPlan": {"onNumberSeconds": 1.1}}
    before, update = copy.deepcopy(server.assistant), update_of(today, today)
    for _ in range(2):
        done = run(update, "apply")
        assert done.returncode == 0, done.stderr
        wanted = {"dictation_seconds": 2.0, "on_punctuation_seconds": 0.3, "on_number_seconds": 0.5}
        assert setting_of("vapi", server.assistant) == setting_of("vapi", before).grid(**wanted)[0]
    assert run(update, "rollback").returncode == 0
    assert server.assistant == before
    assert KEY not in done.stdout + "".join(path.read_text() for path in tmp_path.iterdir())


def test_a_second_update_replaces_the_firsts_rules_and_rolls_back_to_them(server, run):
    run(update_of(Vapi()), "apply")
    first = copy.deepcopy(server.assistant)
    second = update_of(Vapi(), yes_no_seconds=0.2)
    run(second, "apply")
    rules = server.assistant["startSpeakingPlan"]["customEndpointingRules"]
    assert rules == [OWN_RULE, *Vapi(yes_no_seconds=0.2).rules()]
    run(second, "rollback")
    assert server.assistant == first


@pytest.mark.parametrize("previous", [Vapi(on_number_seconds=0.7), None])
def test_in_another_folder_rollback_takes_the_files_values_or_stops(server, run, previous):
    done = run(update_of(Vapi(), previous), "rollback")
    assert (done.returncode == 0) == ("PATCH" in server.methods) == (previous is not None)
    now = setting_of("vapi", server.assistant)
    assert (now.on_number_seconds, now.rules()) == (0.7 if previous else 0.5, [OWN_RULE])


@pytest.mark.parametrize(
    ("change", "model"),
    [
        ({"startSpeakingPlan": {"smartEndpointingPlan": {"provider": "livekit"}}}, "livekit"),
        ({"startSpeakingPlan": {"smartEndpointingEnabled": True}}, "vapi"),
        ({"startSpeakingPlan": {"smartEndpointingEnabled": False}}, None),
        ({"transcriber": {"provider": "deepgram", "model": "flux-general-en"}}, "deepgram-flux"),
        ({"transcriber": {"provider": "assembly-ai"}}, "assembly-ai"),
        ({"transcriber": {"provider": "soniox"}}, "soniox"),
        ({"transcriber": {"provider": "speechmatics"}}, "speechmatics"),
        ({"transcriber": {"provider": "vapi"}}, "vapi"),
        ({"transcriber": {"provider": "vapi", "turnTaking": "manual"}}, None),
        ({"model": {"provider": "openai", "model": "gpt-live-1"}}, "gpt-live"),
        ({"transcriber": None, "startSpeakingPlan": None}, None),
    ],
)
def test_timeouts_are_not_sent_to_an_assistant_with_a_turn_model(server, run, change, model):
    assert setting_of("vapi", TUNED | change).model == model
    server.assistant |= change
    done = run(update_of(setting_of("vapi", TUNED)), "apply")
    assert (done.returncode == 0) == ("PATCH" in server.methods) == (model is None)


@pytest.mark.parametrize("failing", ["GET", "PATCH"])
def test_a_request_that_fails_ends_the_command(server, run, failing):
    server.failing = failing
    assert run(update_of(Vapi()), "apply").returncode != 0
    assert (server.methods[-1], server.assistant) == (failing, TUNED)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"assistant": {key: value for key, value in ASSISTANT.items() if key != "id"}}, "assistant"),
        ({"assistantOverrides": {"startSpeakingPlan": {"customEndpointingRules": []}}}, "assistantOverrides"),
    ],
)
def test_calls_that_bring_their_own_setting_get_lines_and_no_command(demo, tmp_path, fields, field):
    (tmp_path / "call.json").write_text(json.dumps(call_object(demo, "demo-002") | fields))
    today = setting_of("vapi", tmp_path / "call.json")
    update = update_of(today, today, on_punctuation_seconds=0.3)
    assert "curl" not in update.text
    plan = json.loads(update.own_options)["startSpeakingPlan"]
    assert list(plan) == ["transcriptionEndpointingPlan"]
    assert plan["transcriptionEndpointingPlan"]["onPunctuationSeconds"] == 0.3
    assert setting_of("vapi", update.save(tmp_path)).sent_in == field
