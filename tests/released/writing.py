"""Have a release write one small example of each format, into the working directory."""

import dataclasses
import os
import shutil
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import httpx
import nbformat
import papermill
import soundfile

import turnlab as tl
from tests.support import replay_scenarios, replay_sound
from turnlab import conversation, detectors, fitting, runtimes
from turnlab.benchmarks import eot_bench, fastturn, sid_bench, turnbench
from turnlab.corpus import review
from turnlab.corpus.review.answers import Answers, Step
from turnlab.corpus.review.queue import make_queue

from . import sidecars
from .commands import succeed
from .releases import write_json

_PARAMETERS = """\
# turnlab parameters, format 1
corpus: 2026-03-01
detectors: [smart-turn, {detector: silero, threads: 1}]
options: {min_delay: 0.7, vad: plugin}
max_cutoff: 0.1
limit: 12
caller: null
private: true
note: "Zoë said: no"
"""
_PARAMETERS_CELL = """\
corpus = "demo"
detectors = []
options = {}
max_cutoff = 0.05
limit = None
caller = 0
private = False
note = ""
"""
_TIMER_CELL = """\
import turnlab as tl
from turnlab import report

data, policy = tl.load(corpus), tl.Policy(None, timeout, timeout)
outcomes = tl.evaluate(data.pauses, None, policy)
summary = tl.summarize(outcomes)
report.corpus(data)
report.table("outcomes", outcomes, show=False)
report.setting("silence", policy, summary, guaranteed=False)
report.answer(report.headline(summary))
"""
_BATCH = """\
# turnlab batch, format 1
runs:
  - notebook: timer.ipynb
    name: plain
    parameters: {corpus: labels}
    matrix:
      timeout: [0.3, 2.0]
"""
_TWO_STAGES = """\
# turnlab batch, format 1
notebook: parameters.ipynb
parameters: {limit: 3}
matrix:
  max_cutoff: [0.2]
then:
  - {notebook: parameters.ipynb, name: after, parameters: {corpus: "{out}/parameters,max_cutoff=0.2"}}
"""
_BASELINE = "baseline: ../batch/plain,timeout=2.0\n"
#: For a run with a timeout of 0.5 s. The first passes, and each of the others fails by one key of the format.
_RULES = {
    "passes": (
        "limits:\n  - {metric: cutoff_rate, max: 0.9}\n  - {metric: latency_p90, max: 2.5, by: language}\n"
        "  - {metric: cutoff_rate, max: 0.9, use: estimate}\nconfidence: 0.9\n"
        f"{_BASELINE}no_regression:\n  - {{metric: latency_mean}}\n  - {{metric: cutoff_rate, margin: 0.9}}\n"
    ),
    "limit": "limits:\n  - {metric: cutoff_rate, max: 0.01}\n",
    "regression": f"{_BASELINE}no_regression:\n  - {{metric: cutoff_rate}}\n",
    "margin": f"{_BASELINE}no_regression:\n  - {{metric: cutoff_rate, margin: 0.01}}\n",
    "violations": "max_violations: 0\n",
}


def write_all(tree):
    """``tree`` is the release's own source tree."""
    demo = tl.load("demo")
    _corpora(demo)
    _reviews()
    _answers()
    _runs()
    _models(demo)
    _benchmarks()
    _exports(demo)
    _decision_logs()
    _conversation_logs(tree)
    _sidecar()
    shutil.copytree(tree / "data" / "scenarios", "scenarios")


def _write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def _corpora(demo):
    """Two calls with audio and no fact at its default, and the labels of more calls without audio."""
    two = demo.select(["demo-002", "demo-003"])
    Path("corpus/audio").mkdir(parents=True)
    audio = [shutil.copyfile(path, f"corpus/audio/{Path(path).name}") for path in two.calls["caller_audio"]]
    facts = {"name": "two calls", "annotation_version": "3", "min_hold": 0.15, "partial": True}
    calls = two.calls.assign(caller_audio=audio, agent_audio=audio)
    dataclasses.replace(two, calls=calls, excluded=("broken.wav: it has no samples",), **facts).save("corpus")

    more = demo.select(demo.calls["call_id"][:24])
    calls = more.calls.drop(columns=more.calls.filter(regex="^(caller|agent)_").columns)
    dataclasses.replace(more, calls=calls).save("labels")


def _reviews():
    for name in ("audacity", "textgrid"):
        folder = Path("reviews", name)
        review.export_labels(tl.load("corpus"), folder, format=name, audio=False)
        corrected = next(path for path in sorted(folder.iterdir()) if b"hold #" in path.read_bytes())
        corrected.write_bytes(corrected.read_bytes().replace(b"hold #", b"end #", 1))


def _answers():
    """What the reviewer saves: a label of each kind, and a pause that was passed over."""
    corpus = tl.load("corpus")
    queue = make_queue(corpus, None, None, 0)
    answers = Answers.blank(corpus, queue.pauses, queue.sample)
    holds = corpus.pauses["pause_id"][corpus.pauses["label"] == "hold"]
    labels = ("end", "ambiguous", "hold", None)
    answers.steps = [Step(pause=pause, label=label) for pause, label in zip(holds, labels, strict=False)]
    write_json(Path("answers.json"), answers.content())


def _notebook(name, parameters, *code):
    cells = [nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})]
    cells += [nbformat.v4.new_code_cell(source) for source in code]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), name)


def _runs():
    _notebook("parameters.ipynb", _PARAMETERS_CELL)
    _notebook("timer.ipynb", 'corpus = "demo"\ntimeout = 1.0', _TIMER_CELL)
    _write("parameters.yaml", _PARAMETERS)
    _write("batch.yaml", _BATCH)
    _write("two-stages.yaml", _TWO_STAGES)
    for name, rules in _RULES.items():
        _write(f"rules/{name}.yaml", f"# turnlab rules, format 1\n{rules}")

    execute = papermill.execute_notebook

    def execute_nearby(notebook, target, **options):
        """papermill stores the path that it is given in the notebook."""
        return execute(notebook, target and os.path.relpath(target), **options)

    given = {"corpus": "labels", "detector": "silence", "timeout": 0.5, "slice_by": "task", "cases": 1}
    flags = [word for pair in (given | {"private": "true"}).items() for word in ("-p", *pair)]
    with mock.patch.object(papermill, "execute_notebook", execute_nearby):
        succeed("run", "errors", *flags, "--out", "run")
        succeed("batch", "batch.yaml", "--out", "batch", "--jobs", 1)


def _models(demo):
    """Of the two calls that they will score, the models are trained on one."""
    training = demo.select(demo.calls["call_id"][2:66])
    fitting.fit(training, "linear", inputs=["phrase"], folds=2).save("models/linear")
    fitting.fit(training, "barge-in", folds=2).save("models/barge-in")

    # The smallest recurrent model takes over 1 MB. With coarse weights it packs into a tenth of that.
    detectors.tune(training).save("models/tuned")
    recurrent = fitting.fit(training, "recurrent", folds=2)
    for array in recurrent.detector.arrays().values():
        if array.dtype.kind == "f" and array.size > 1000:
            array[:] = (array * 8).round() / 8 + 0.0  # Adding 0 leaves no negative zeros.
    recurrent.save("models/recurrent")
    with zipfile.ZipFile("recurrent-model.zip", "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(Path("models/recurrent").iterdir()):
            archive.write(path)
    shutil.rmtree("models/recurrent")


def _benchmarks():
    """Only turnlab's own files are kept. The others are in the benchmarks' formats, and large."""
    for benchmark in (eot_bench, turnbench, sid_bench, fastturn):
        folder = Path("benchmarks", benchmark.__name__.rpartition(".")[2])
        detectors = ["rms"] if benchmark in (turnbench, sid_bench) else []
        benchmark.run(benchmark.load("demo"), detectors).save(folder)
        for path in folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in ("benchmark.json", "thresholds.json"):
                path.unlink()


def _exports(demo):
    today = runtimes.LiveKit(vad="plugin", min_words=2, min_duration=0.6)
    sweep = runtimes.Replayer(demo, vad=None).sweep(today, min_delay=[0.5, 1, 2, 3, 5])
    advice = sweep.advice(sweep.menu(0.1), "guaranteed")
    pipecat = runtimes.Pipecat(strategy="timeout", user_speech_timeout=0.9, stop_secs=0.3, min_words=2)
    openai = runtimes.OpenAI(type="server_vad", threshold=0.6, silence_duration_ms=700)
    runtimes.export(advice, previous=today).save("exports/livekit.py")
    runtimes.export(pipecat, previous=runtimes.Pipecat(smart_turn_stop_secs=1.7)).save("exports/pipecat.py")
    runtimes.export(openai, previous=runtimes.OpenAI(type="semantic_vad")).save("exports/openai.json")
    before = runtimes.setting_of("vapi", {"id": "a1", "startSpeakingPlan": {"waitSeconds": 0.6}})
    runtimes.export(before.grid(dictation_seconds=2.0)[0], previous=before).save("exports/vapi.json")


def _decision_logs():
    """A call through each real runtime, built from an export whose log is on."""
    with tempfile.TemporaryDirectory() as scratch, replay_sound.served("phrase") as url:
        calls = replay_sound.as_played(tl.load("corpus"), Path(scratch))
        for runtime, call in zip(("livekit", "pipecat"), calls.calls.itertuples(), strict=True):
            setting = runtimes.setting_of(runtime, tl.Policy(0.5, 0.4, 1.2))
            signals = runtimes.Replayer(replay_sound.unbroken(calls), runtime=setting, detector=None).signals
            code = runtimes.export(setting, detector="phrase").save(scratch)
            audio = soundfile.read(call.caller_audio, dtype="int16")[0]
            live = {"own_vad": True, "own_model": True, "code": code, "sidecar": url}
            log = {"log": "decisions", "call": call.call_id}
            replay_scenarios.drive(setting, signals[call.call_id], audio, **live, **log)


def _conversation_logs(tree):
    Path("logs").mkdir()
    shutil.copyfile(tree / "examples" / "log.csv", "logs/typed.csv")
    log = conversation.simulate(runtimes.replay(tl.load("corpus"), runtimes.LiveKit(), vad=None))
    log.assign(format_version=1).to_parquet("logs/simulated.parquet")


def _sidecar():
    """The reference server, two models for it, and what goes over the wire when the release asks them."""
    Path("sidecar").mkdir()
    shutil.copyfile(sidecars.reference_server(), "sidecar/server.py")
    send = httpx.Client.send
    for kind, source in sidecars.MODELS.items():
        _write(f"sidecar/{kind}.py", source)
        exchange = []

        def overhear(client, request, exchange=exchange, **options):
            reply = send(client, request, **options)
            asked = {"method": request.method, "path": request.url.path, "body": request.content.decode()}
            content = reply.read()
            exchange.append(asked | {"reply": reply.json()})
            return httpx.Response(reply.status_code, headers=reply.headers, stream=httpx.ByteStream(content))

        with mock.patch.object(httpx.Client, "send", overhear):
            sidecars.ask(kind)
        write_json(Path(f"sidecar/{kind}-exchange.json"), [exchange[0], exchange[-1]])
