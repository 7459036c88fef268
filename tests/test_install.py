import os
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement

from tests.support.paths import ROOT
from turnlab.runs import open_run


def test_the_wheel_runs_the_main_job_and_makes_a_lab(tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", str(ROOT))
    assert str(tmp_path / "site") in python(
        "-c", "from turnlab._base import files; print(files.lab_folder())"
    )
    python("-m", "turnlab", "run", "frontier", "-p", "detectors", "silence", "--out", "run")
    assert open_run(tmp_path / "run").manifest["corpus"]["calls"] == 128
    python("-m", "turnlab", "init", "lab")
    python("-m", "papermill", "lab/notebooks/corpus.ipynb", "out.ipynb", "-f", "lab/params/corpus.yaml")
    assert "415 holds" in (tmp_path / "out.ipynb").read_text(encoding="utf-8")


def test_no_release_of_av_that_cannot_name_a_codec_is_accepted():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (av,) = (each for each in map(Requirement, project["dependencies"]) if each.name == "av")
    assert list(av.specifier.filter(["14.0.1", "14.1.0", "14.2.0"])) == ["14.2.0"]
