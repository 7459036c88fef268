"""Load, a cheap detector, the menu and the report on many hours of calls, locally and on Dask.

    python -m perf.hundred_hours            a quarter of an hour and one hour
    python -m perf.hundred_hours --full     10 and 100 hours, which take 23 GB in the temporary folder

The calls are synthetic. Each is seven of the demo's, drawn at random and joined into one stereo WAV file, so
no two sound alike. Each step is a new process, and each size and place starts with an empty cache. CPU time
includes the step's children, the scheduler and the workers. Memory is the peak of the largest process.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import soundfile

import turnlab as tl
from turnlab import analysis
from turnlab.detectors import Facts, score_all

RATE, PIECES, SHARDS = 16_000, 7, 10
DETECTOR = "perf.hundred_hours:Fading"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Fading:
    """How far the voice faded before the pause. It reads audio and is cached, as a model is."""

    audio_only = True
    facts = Facts(name="fading", version="1", context=1.0, thread_safe=True)

    def query(self, heard):
        earlier, later = (float(np.square(half).sum()) + 1e-9 for half in np.array_split(heard.caller, 2))
        return earlier / (earlier + later)


def build(folder, sizes):
    """A folder of recordings for each size. A smaller one links to the first files of the largest."""
    demo = tl.load("demo").calls
    pieces = [soundfile.read(path, dtype="int16")[0] for path in demo["caller_audio"]]
    random, hours, rows = np.random.default_rng(0), 0.0, []
    (folder / "audio").mkdir()
    while hours < max(sizes):
        sound = np.concatenate([pieces[pick] for pick in random.choice(len(pieces), PIECES, replace=False)])
        name = f"call-{len(rows):05d}"
        soundfile.write(folder / "audio" / f"{name}.wav", sound, RATE)
        # About one call in three is from somebody who has called before.
        caller = random.integers(len(rows)) if rows and random.random() < 1 / 3 else len(rows)
        rows.append({"call_id": name, "customer_id": f"customer-{caller}", "before": hours})
        hours += len(sound) / RATE / 3600
    for size in sizes:
        own = pd.DataFrame(rows).query("before < @size").drop(columns="before")
        (calls := folder / f"{size:g}-hours").mkdir()
        own.to_csv(calls / "calls.csv", index=False)
        for name in own["call_id"]:
            os.link(folder / "audio" / f"{name}.wav", calls / f"{name}.wav")


def load(calls, work):
    """Find the speech, check the health and label; then save the corpus in shards."""
    corpus = dataclasses.replace(tl.load(calls), synthetic=True)
    for number, ids in enumerate(np.array_split(corpus.calls["call_id"].to_numpy(), SHARDS)):
        if len(ids):
            corpus.select(ids).save(work / "shards" / f"shard-{number}")
    hours, callers = corpus.calls["duration"].sum() / 3600, corpus.calls["group"].nunique()
    print(
        f"  {corpus!r}, {callers:,} callers, {hours:.2f} hours",
        corpus.health["problem"].value_counts().to_dict(),
    )


def score(_calls, work):
    tl.score(tl.load(work / "shards"), DETECTOR)


def menu(_calls, work):
    corpus = tl.load(work / "shards")
    results = {name: tl.sweep(corpus.pauses, table) for name, table in score_all(corpus, DETECTOR).items()}
    analysis.menu(results, today=tl.Policy(None, 0.8, 0.8)).to_csv(work / "menu.csv")


STEPS = {"load": load, "score": score, "menu": menu}


def in_new_process(name, *arguments):
    code = f"from perf.hundred_hours import *; {name}(*{arguments!r})".replace(type(Path()).__name__, "Path")
    return [sys.executable, "-c", code]


def finished(process):
    """The CPU seconds and the peak gigabytes of a process, with the children that it waited for."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


@contextlib.contextmanager
def cluster(work, environment):
    """A scheduler and two workers of one thread each. ``environment`` is pointed at them."""
    file, dask = work / "scheduler.json", [sys.executable, "-m", "dask"]
    worker = [*dask, "worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
    with (work / "dask.log").open("w") as log:
        processes = [
            subprocess.Popen([*command, *LOOPBACK, "--scheduler-file", file], env=environment, stderr=log)
            for command in ([*dask, "scheduler", "--port", "0"], worker, worker)
        ]
    try:
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            if processes[0].poll() is not None:
                sys.exit((work / "dask.log").read_text())
            time.sleep(0.2)
        environment["TURNLAB_SCHEDULER"] = json.loads(file.read_text())["address"]
        yield [psutil.Process(process.pid) for process in processes]
    finally:
        peaks = []
        for process in reversed(processes):
            process.kill()
            if process.returncode is None:
                peaks.append(f"{finished(process)[1]:.2f} GB")
        print(f"  peaks of the two workers and the scheduler: {', '.join(peaks)}", flush=True)


def measure(calls, work, on_dask):
    """The CPU seconds of each step."""
    work.mkdir()
    environment = os.environ | {"TURNLAB_CACHE": str(work / "cache"), "TURNLAB_SCHEDULER": ""}
    commands = {name: in_new_process(name, calls, work) for name in STEPS}
    commands["report"] = [sys.executable, "-m", "turnlab", "run", "frontier", "--out", work / "run"]
    for name, value in {"corpus": work / "shards", "detectors": DETECTOR, "today": "0.8"}.items():
        commands["report"] += ["-p", name, value]
    seconds, counted = {}, 0.0
    with cluster(work, environment) if on_dask else contextlib.nullcontext([]) as servers:
        for name, command in commands.items():
            began = time.monotonic()
            with (work / f"{name}.log").open("w") as log:
                process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            own, peak = finished(process)
            said = (work / f"{name}.log").read_text()
            if process.returncode:
                sys.exit(f"{name} failed:\n{said}")
            if name == "load":
                print(said.splitlines()[-1])
            of_servers = sum(sum(server.cpu_times()[:4]) for server in servers)
            seconds[name], counted = own + of_servers - counted, of_servers
            clock = time.monotonic() - began
            print(
                f"  {name:7}{seconds[name]:8.1f} CPU s{clock:8.1f} s by the clock{peak:6.2f} GB", flush=True
            )
    return pd.Series(seconds | {"all": sum(seconds.values())})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hours", type=float, nargs=2, default=[0.25, 1], metavar=("SMALL", "LARGE"))
    parser.add_argument(
        "--full", dest="hours", action="store_const", const=[10, 100], help="10 and 100 hours"
    )
    parser.add_argument("--places", nargs="+", choices=["local", "dask"], default=["local", "dask"])
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is not deleted")
    options = parser.parse_args()
    small, large = options.hours
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        subprocess.run(in_new_process("build", folder, options.hours), check=True)
        for place in options.places:
            seconds = {}
            for size in options.hours:
                print(f"{size:g} hours, {place}:", flush=True)
                calls = folder / f"{size:g}-hours"
                seconds[size] = measure(calls, folder / f"{place}-{size:g}", place == "dask")
            growth = (seconds[large] / seconds[small]).round(1).to_dict()
            print(f"{large / small:g} times the hours took this many times the CPU: {growth}", flush=True)
        if len(options.places) == 2:
            menus = {(folder / f"{place}-{large:g}" / "menu.csv").read_text() for place in options.places}
            print(f"The menus from both places are {'equal' if len(menus) == 1 else 'NOT equal'}.")


if __name__ == "__main__":
    main()
