"""A value means the same in a parameter file, in a batch and after -p."""

import pytest

from tests.support.small_notebooks import write_notebook
from turnlab import TurnlabError
from turnlab.parameters import values
from turnlab.parameters.notebook import Notebook
from turnlab.runs.batch_file import read_batch

PARAMETERS = """corpus = "demo"
max_cutoff = 0.05
seed = 0
fixed = False
caller = None
limit = None
anything = None
clock = "logged"
languages = []
waits = [0.5]
options = {}
baseline: dict | str = {}
today: float | dict | str | None = None"""


@pytest.fixture(params=["file", "flag", "batch", "matrix"])
def read(request, tmp_path):
    notebook = Notebook.read(write_notebook(tmp_path / "own.ipynb", PARAMETERS))
    path = tmp_path / "settings.yaml"

    def value(name, typed):
        if request.param == "flag":
            return notebook.check({name: values.from_text(typed)})[name]
        if request.param == "file":
            path.write_text(f"{name}: {typed}")
            return notebook.check(values.read_yaml(path))[name]
        entry = f"parameters:\n  {name}: " if request.param == "batch" else f"matrix:\n  {name}:\n  - "
        path.write_text(f"notebook: {notebook.path}\n{entry}{typed}")
        return read_batch(path, tmp_path)[0][0].parameters[name]

    return value


RIGHT = {
    "corpus": {
        **{text: text for text in ("0412", "412", "no", "1e5", "2026.10", "2026-03-01", "12:30", "0x1F")},
        **{"null": None, "None": None, "[0412]": ["0412"], "['0,5', b]": ["0,5", "b"]},
    },
    "max_cutoff": {"5e-2": 0.05, "0,05": 0.05, "0,050": 0.05, ".05": 0.05, "5,0E-2": 0.05, "null": None},
    "seed": {"010": 10, "1e3": 1000, "1_000": 1000},
    "fixed": {"yes": True, "No": False, "TRUE": True, "off": False},
    "caller": {"1": 1, "no": "no", "0412": "0412", "+15550100": "+15550100"},
    "limit": {"012": 12},
    "anything": {"5e-2": 0.05, "0412": "0412", "yes": True, "some text": "some text"},
    "clock": {"12,5": 12.5, "speech": "speech"},
    "languages": {"no": ["no"], "[en, no]": ["en", "no"], "en, no": ["en", "no"]},
    "waits": {
        "[5e-1, 1]": [0.5, 1],
        "[0.5,1]": [0.5, 1],
        "[0.5,1,2]": [0.5, 1, 2],
        "[0, 5]": [0, 5],
        "[1,2,3]": [1, 2, 3],
        "0.5": [0.5],
        "1,2,3": [1, 2, 3],
    },
    "options": {
        "{delay: 0.8, on: no, lag: 5e-2}": {"delay": 0.8, "on": False, "lag": 0.05},
        "{no: 2, 1: 3, detector: 0412, text: '5'}": {"no": 2, 1: 3, "detector": "0412", "text": "5"},
    },
    "baseline": {"007": "007", "7": "7", "{timeout: 1}": {"timeout": 1}},
    "today": {"0,8": 0.8, "{timeout: 8e-1}": {"timeout": 0.8}, "livekit": "livekit", "0412": "0412"},
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_value_is_read_by_its_parameters_kind(read, name):
    for typed, right in RIGHT[name].items():
        found = read(name, typed)
        assert (repr(found), type(found)) == (repr(right), type(right)), typed


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("max_cutoff", "5%", "not '5%'. For 5%, write 0.05"),
        ("max_cutoff", "no", "max_cutoff .*number.*'no'"),
        ("max_cutoff", "1e999", "max_cutoff .*number.*1e999"),
        ("limit", "1,500", "write 1500 or 1.500"),
        ("fixed", "maybe", "fixed .*true.*false.*'maybe'"),
        ("options", "fast", "options .*mapping.*'fast'"),
        ("waits", "[0.5, soon]", "waits .*number.*'soon'"),
        ("waits", "[0,5, 1]", r"0,5 .*0\.5.*0, 5"),
        ("waits", "[0,5]", r"0,5 .*0\.5.*0, 5"),
        ("waits", "[0,1, 2,3]", r"0,1 .*0\.1.*0, 1"),
        ("waits", "[0,5,0,8]", r"0,5 .*0\.5.*0, 5"),
        ("waits", "[0,5; 1,0]", r"0,5 .*0\.5.*0, 5"),
        ("waits", "1,2", r"1,2 .*1\.2.*1, 2"),
        ("waits", "0,5, 1,0", r"0,5 .*0\.5.*0, 5"),
        ("options", "{delay: 0,5, lag: 0,5}", r"0,5 .*0\.5.*0, 5"),
        ("options", "{delay: [-1,5]}", r"-1,5 .*-1\.5.*-1, 5"),
    ],
)
def test_a_value_of_another_kind_or_of_two_meanings_is_refused(read, name, typed, message):
    with pytest.raises(TurnlabError, match=message):
        read(name, typed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_a_file_is_read_in_the_encoding_that_it_was_saved_in(tmp_path, encoding):
    text = "# turnlab parameters, format {}\r\ncorpus: appels de février, été\r\n"
    (tmp_path / "p.yaml").write_bytes(text.format(1).encode(encoding))
    assert values.read_yaml(tmp_path / "p.yaml") == {"corpus": "appels de février, été"}
    (tmp_path / "p.yaml").write_bytes(text.format(2).encode(encoding))
    with pytest.raises(TurnlabError, match="format version 2"):
        values.read_yaml(tmp_path / "p.yaml")


def test_spaces_pasted_from_a_web_page_are_spaces(tmp_path):
    (tmp_path / "p.yaml").write_text("options:\n\xa0\xa0vad:\xa0silero", encoding="utf-8")
    assert values.read_yaml(tmp_path / "p.yaml") == {"options": {"vad": "silero"}}


def test_a_name_given_twice_is_refused(tmp_path):
    (tmp_path / "p.yaml").write_text("seed: 1\nseed: 2")
    with pytest.raises(TurnlabError, match=r"'seed' .*twice"):
        values.read_yaml(tmp_path / "p.yaml")
