"""The docs' code blocks work, and their links lead somewhere.

A page's Python blocks run in order, in a new lab. Its shell commands go through the real parser, and the
guide's are run. A block that needs what a test does not have follows a line ``<!-- not run: REASON -->``,
and is only compiled or parsed.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from praatio import textgrid

from tests.support import recorders
from tests.support.paths import ROOT
from turnlab.cli import main
from turnlab.cli.parser import build_parser
from turnlab.parameters import values
from turnlab.parameters.notebook import Notebook, find_notebook
from turnlab.runs.batch_file import read_batch
from turnlab.runs.rules import read_rules

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(
    r"^(?: *<!-- not run: (?P<reason>.+) -->\n)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    runs: bool

    def compiled(self):
        """Padded, so that a traceback names the page's own line."""
        return compile("\n" * self.line + self.code, str(self.page), "exec")


def blocks(page, language=None):
    text = page.read_text(encoding="utf-8")
    found = [
        Block(
            page=page,
            line=text.count("\n", 0, fence.start("code")),
            language=fence["language"],
            code=re.sub(f"(?m)^{fence['indent']}", "", fence["code"]),
            runs=fence["reason"] is None,
        )
        for fence in FENCE.finditer(text)
    ]
    return [block for block in found if language in (None, block.language)]


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                yield words


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The working directory is a new lab."""
    assert main(["init", str(tmp_path / "lab")]) == 0
    monkeypatch.chdir(tmp_path / "lab")
    return tmp_path / "lab"


@pytest.fixture
def own_files(lab, demo):
    """What the examples take a reader to have: a folder of calls and a label file."""
    (lab / "calls").mkdir()
    for call in demo.calls.head(3).to_dict("records"):
        recorders.write(lab / "calls" / f"{call['call_id']}.wav", recorders.sound_of(call))
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("caller", [(0.5, 1.5, "hello")], 0, 2))
    grid.save(str(lab / "call.TextGrid"), "long_textgrid", includeBlankSpaces=True)


@pages_with("python")
def test_a_pages_python_runs(page, own_files):
    names = {"__name__": "docs"}
    for block in blocks(page, "python"):
        code = block.compiled()
        if block.runs:
            exec(code, names)


@pages_with("sh")
def test_a_pages_commands_and_parameters_exist(page, lab):
    for block in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", block.code):
            (lab / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (lab / named[1]).write_text(block.code, encoding="utf-8")

    for program, *words in commands(page):
        if program != "turnlab":
            continue
        arguments = build_parser().parse_args(words)
        if words[0] == "run":
            typed = {name: value for path in arguments.file for name, value in values.read_yaml(path).items()}
            typed |= {name: values.from_text(text) for name, text in arguments.parameter}
            Notebook.read(find_notebook(arguments.notebook)).check(typed)
        elif words[0] == "batch":
            read_batch(arguments.batch, arguments.out)


def test_the_guide_can_be_followed(tmp_path):
    script = "\n".join(block.code for block in blocks(ROOT / "docs/guide.md", "sh") if block.runs)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-exc", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    printed = " ".join(done.stdout.split())
    for block in blocks(ROOT / "docs/guide.md", "text"):
        for quoted in block.code.split("[...]"):
            assert " ".join(quoted.split()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_other_blocks_can_be_read(page, tmp_path):
    for block in blocks(page):
        assert block.language in ("python", "sh", "yaml", "json", "csv", "text", ""), f"line {block.line}"
        if block.language == "json":
            assert all(json.loads(line) for line in block.code.splitlines())
        if block.language == "yaml":
            assert yaml.safe_load(block.code)
            (file := tmp_path / "block.yaml").write_text(block.code, encoding="utf-8")
            if "# turnlab rules" in block.code:
                read_rules(file)
            elif "# turnlab batch" in block.code:
                read_batch(file, tmp_path / "out")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_scripts_and_targets_that_a_page_names_exist(page):
    text = page.read_text(encoding="utf-8")
    for script in re.findall(r"(?:python -m perf\.|make bench ONLY=)([a-z_]+)", text):
        assert (ROOT / "perf" / f"{script}.py").is_file()
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"))
    assert set(re.findall(r"`make ([\w-]+)", text)) <= set(targets)
    assert {words[1] for words in commands(page) if words[0] == "make"} <= set(targets)


def anchors(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"(?m)^#+ (.+)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {file}#{anchor}"


def test_every_link_finds_its_heading():
    assert [link for page in PAGES for link in broken_links(page)] == []


def test_a_new_lab_has_the_guide_with_its_pictures_and_links(lab):
    assert re.search(r"!\[.+\]\(.+\.png\)", (lab / "docs/guide.md").read_text(encoding="utf-8"))
    assert [link for page in lab.glob("docs/**/*.md") for link in broken_links(page)] == []
