"""YAML that is too large once its aliases are written out, too deep or circular is refused everywhere."""

import pytest

from turnlab.cli import main
from turnlab.parameters import values


def chain(levels, link):
    """A mapping in which each entry is ``link`` with aliases of the one before."""
    entries = [f"k{n}: &a{n} {link.replace('@', f'*a{n - 1}')}" for n in range(1, levels)]
    return "{" + ", ".join(["k0: &a0 {x: y}", *entries]) + "}"


REFUSED = {
    "nested aliases": (chain(12, "[@, @, @, @, @, @, @, @, @]"), "aliases stand for more than the limit"),
    "nested merges": (chain(30, "{<<: [@, @]}"), "limit"),
    "aliases of a long text": (f"{{a: &a {'x' * 50_000}, b: [{'*a, ' * 30}]}}", "aliases stand for more"),
    "deep": ("{a: " + "[" * 5000 + "]" * 5000 + "}", "limit of 32 levels"),
    "deep through aliases": (chain(2000, "[@]"), "limit of 32 levels"),
    "circular": ("{a: &a [1, {b: *a}]}", "limit of 32 levels"),
    "circular merge": ("{a: &a {<<: *a}}", "limit of 32 levels"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_every_reader_refuses_it(kind, tmp_path, capsys):
    text, message = REFUSED[kind]
    (path := tmp_path / "file.yaml").write_text(text)
    file, out = str(path), str(tmp_path / "out")
    for command in (
        ["run", "errors", "-f", file, "--out", out],
        ["run", "errors", "-p", "load_options", text, "--out", out],
        ["batch", file, "--out", out],
        ["gate", out, "--rules", file],
        ["serve", text],
    ):
        assert main(command) == 2
        assert message in capsys.readouterr().err, command[0]


def test_ordinary_aliases_and_merges_are_read():
    content = values.parse("base: &base {corpus: demo}\nruns: [*base, {<<: *base, seed: 1}]")
    assert values.as_kind(content)["runs"] == [{"corpus": "demo"}, {"corpus": "demo", "seed": 1}]
