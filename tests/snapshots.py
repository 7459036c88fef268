"""Store each notebook's text outputs on small parameters, for nbval to compare with.

tests/notebooks/NAME.yaml holds the parameters, and tests/notebooks/NAME.ipynb the result. NAME may have a
folder, as in benchmarks/suite. Paths in the parameters start from the folder of their file, where nbval runs.
"""

import contextlib
import sys
from pathlib import Path

import nbformat

from turnlab._base import files
from turnlab.parameters.notebook import Notebook, find_notebook
from turnlab.parameters.values import read_yaml
from turnlab.runs import execution

FOLDER = Path(__file__).resolve().parent / "notebooks"


def names():
    """The notebooks that have snapshot parameters. Other YAML files may lie beside those."""
    shipped = files.lab_folder() / "notebooks"
    found = (path.relative_to(FOLDER).with_suffix("").as_posix() for path in FOLDER.rglob("*.yaml"))
    return sorted(name for name in found if (shipped / f"{name}.ipynb").is_file())


def store(name):
    source = find_notebook(name)
    target = FOLDER / source.relative_to(files.lab_folder() / "notebooks")
    given = Notebook.read(source).check(read_yaml(target.with_suffix(".yaml")))
    with contextlib.chdir(target.parent):
        execution.execute(source, given, target)
    cells = [cell for cell in nbformat.read(target, 4).cells if cell.cell_type == "code"]
    for number, cell in enumerate(cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "data" in output:
                output.data, output.metadata = {"text/plain": output.data["text/plain"]}, {}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), target)


if __name__ == "__main__":
    for name in sys.argv[1:] or names():
        store(name)
        print(f"stored {name}")
