"""Starting a sidecar on loopback, for either end of the protocol."""

import contextlib
import dataclasses
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import turnlab as tl
from turnlab import detectors

_NOTES = """\
import json


def note(request):
    levels = {who: sum(map(abs, request[who])) / len(request[who]) for who in ("caller", "agent")}
    with open("requests.jsonl", "a", encoding="utf-8") as log:
        print(json.dumps(request | levels | {"samples": len(request["caller"])}), file=log)
    return levels["caller"]


facts = {"name": "level", "channels": "both", "sample_rate": 1000, "context": 1.0, "licence": "MIT"}

"""
#: Each model's file. It notes every request, with the mean level of the audio in place of its samples.
MODELS = {
    "queried": _NOTES + "\ndef query(request):\n    return 1 - 10 * note(request)\n",
    "streaming": _NOTES
    + '\ndef trace(request):\n    return {"time": [0.5, 1.0], "end_of_turn": [note(request), 0.75]}\n',
}


def reference_server():
    """The file that the installed turnlab offers users to copy."""
    (path,) = Path(detectors.__file__).parent.rglob("sidecar_server.py")
    return path


@contextlib.contextmanager
def serving(server, model):
    """Run a copy of a server's file as the docs say. Yields its URL and the file that notes the requests."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "server.py").write_bytes(server.read_bytes())
        command = [sys.executable, "-B", "server.py", model.resolve(), "--host", "127.0.0.1", "--port", "0"]
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
                yield url, Path(scratch, "requests.jsonl")
            finally:
                process.terminate()


def ask(kind):
    """Ask the stored server about one call. Returns the facts, the answers and the requests that it got."""
    call = tl.load("corpus").select(["demo-002"])
    with serving(Path("sidecar/server.py"), Path(f"sidecar/{kind}.py")) as (url, notes):
        facts = dataclasses.asdict(detectors.resolve(url).facts)
        answers = (tl.score if kind == "queried" else detectors.trace)(call, url, jobs=1)
        requests = [json.loads(line) for line in notes.read_text(encoding="utf-8").splitlines()]
    return {"facts": facts, "answers": answers, "requests": sorted(requests, key=lambda one: one["time"])}
