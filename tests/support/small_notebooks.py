"""Notebooks that run in a moment, for the tests of runs and batches."""

import nbformat

SQUARE = [
    "size = 1\nlabel = 'x'\ndetectors = []\nfrom_run = None",
    """
import json, os, pathlib
if pathlib.Path(f"fatal-{size}").exists():
    os._exit(1)
assert not pathlib.Path(f"broken-{size}").exists(), "<b>broken</b>"
if from_run:
    size = json.loads(pathlib.Path(from_run, "manifest.json").read_text())["results"]["square"]
seen = {"cache": os.environ.get("TURNLAB_CACHE"), "scheduler": os.environ.get("TURNLAB_SCHEDULER")}
facts = {"answer": f"{label} {size * size}", "results": {"square": size * size, **seen}}
pathlib.Path(os.environ["TURNLAB_RUN_FOLDER"], "facts.json").write_text(json.dumps(facts))
""",
]


def write_notebook(path, parameters, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in (parameters, *sources)]
    cells[0].metadata["tags"] = ["parameters"]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


def write_batch(folder, text):
    """A batch of the notebook that squares a number."""
    write_notebook(folder / "square.ipynb", *SQUARE)
    (folder / "batch.yaml").write_text(f"notebook: square.ipynb\n{text}\n")
    return folder / "batch.yaml"
