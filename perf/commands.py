"""What the command costs before and around a notebook's own work, as ratios of CPU time.

Each figure is the median CPU time of a process with all its descendants. The two sides of a ratio take turns,
so that both see the same load. The first run of ``frontier`` fills the cache, and is not counted.
"""

import argparse
import ctypes
import itertools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

TURNLAB = [sys.executable, "-m", "turnlab"]
BARE_START = [sys.executable, "-c", "import argparse, yaml"]
ONE_PLOT = "import matplotlib.pyplot as plt\nplt.plot([0, 1], [1, 0])\nplt.show()"
_PR_SET_CHILD_SUBREAPER = 36


def cpu_seconds(command, status=0):
    """User and system time of a command, with that of any process that it leaves behind."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{command} ended with status {done.returncode}:\n{done.stderr}")
    try:
        while True:
            os.wait()
    except ChildProcessError:
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def medians(measures, repeats):
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def show(title, seconds, reference, target=None):
    aim = f" (target: at most {target})" if target else ""
    print(f"  {title}: {seconds:.3f} s, {seconds / reference:.2f} times{aim}")


def starting(folder):
    misspelt = [*TURNLAB, "run", "frontier", "--out", folder / "unused"]
    (folder / "misspelt.yaml").write_text("max_cutof: 0.1\n")
    bare, helping, flag, file = medians(
        [
            lambda: cpu_seconds(BARE_START),
            lambda: cpu_seconds([*TURNLAB, "--help"]),
            lambda: cpu_seconds([*misspelt, "-p", "max_cutof", "0.1"], status=2),
            lambda: cpu_seconds([*misspelt, "-f", folder / "misspelt.yaml"], status=2),
        ],
        repeats=11,
    )
    print(f"A bare Python start with argparse and YAML: {bare:.3f} s")
    show("turnlab --help", helping, bare, 5)
    show("refusing a misspelt -p", flag, bare, 5)
    show("refusing a misspelt name in a file", file, bare, 5)


def running(folder, repeats, corpus):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(ONE_PLOT)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, plot := folder / "plot.ipynb")
    outs = (folder / f"run-{number}" for number in itertools.count())
    measures = [
        lambda: cpu_seconds([sys.executable, "-m", "papermill", plot, folder / "plotted.ipynb"]),
        lambda: cpu_seconds([*TURNLAB, "run", plot, "--out", next(outs)]),
        lambda: cpu_seconds([*TURNLAB, "run", "frontier", "-f", "params/frontier.yaml", "--out", next(outs)]),
    ]
    measures.append(lambda: cpu_seconds([*TURNLAB, "run", "frontier", "--out", next(outs)]))
    to_pipecat = ["run", "frontier", "-p", "corpus", corpus, "-p", "runtime", "pipecat", "-p", "today", "0.8"]
    measures.append(lambda: cpu_seconds([*TURNLAB, *to_pipecat, "--out", next(outs)]))
    for fill_the_cache in measures[2:]:
        fill_the_cache()
    papermill, same, frontier, ideal, own = medians(measures, repeats)
    print(f"A one-plot notebook under papermill: {papermill:.3f} s")
    show("the same notebook under turnlab run", same, papermill)
    show("make demo's run, scores cached", frontier, papermill, 3)
    show("the same calls with no runtime", ideal, papermill, 3)
    show(f"{Path(corpus).name} to a Pipecat file", own, papermill, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of each notebook")
    parser.add_argument("--corpus", default="demo", help="the calls that are taken to a Pipecat file")
    given = parser.parse_args()
    if sys.platform == "linux":  # Orphans then become this process's children, and their time is counted.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as scratch:
        starting(Path(scratch))
        running(Path(scratch), given.repeats, given.corpus)


if __name__ == "__main__":
    main()
