"""An export goes back only to a setting that its user ran, and does so with one edit."""

import pytest

from tests.runtimes.export.test_live import POLICY, waits
from tests.runtimes.export.test_reading import written
from tests.runtimes.export.test_render import module_of, session_of
from turnlab import TurnlabError
from turnlab.runtimes import LiveKit, Pipecat, export, setting_of
from turnlab.runtimes.export.reading import read_export


def edited(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))
    return path


@pytest.mark.parametrize("today", [LiveKit(min_delay=0.8), Pipecat(strategy="timeout")], ids=repr)
def test_one_edit_rolls_back_even_without_the_model(today, tmp_path):
    path = export(today.with_policy(POLICY), previous=today).save(tmp_path)
    assert waits(today, code=path) == [0.4]
    next(tmp_path.glob("*.onnx")).unlink()
    edited(path, "IN_USE = SETTING", "IN_USE = PREVIOUS")
    assert waits(today, code=path, log=tmp_path / "logs", call="c") == waits(today) != [0.4]
    assert setting_of(today.runtime, path) == today and read_export(path).evidence == {}


def test_without_a_previous_setting_a_rollback_leaves_the_agents_own_keywords(tmp_path):
    for name, setting in {"plain": LiveKit(min_delay=1.7), "policy": LiveKit().with_policy(POLICY)}.items():
        path = edited(export(setting).save(tmp_path / name), "IN_USE = SETTING", "IN_USE = None")
        module, own = module_of(path), {"min_endpointing_delay": 0.7, "vad": object()}
        assert "PREVIOUS" not in module and module["session_options"](call="c", **own) == own
        with pytest.raises(TurnlabError, match="IN_USE = None"):
            read_export(path)


def test_a_second_choice_keeps_the_rollback_of_the_first(tmp_path):
    first = written(export(LiveKit(min_delay=1.7), previous=LiveKit(min_delay=0.8)), tmp_path, "first.py")
    both = written(export(first, barge_in=LiveKit(min_words=2)), tmp_path)
    assert LiveKit(**read_export(both).previous) == LiveKit(min_delay=0.8)
    edited(first, "format 4", "format 2")  # Its PREVIOUS may be a guess.
    assert "PREVIOUS =" not in export(first, barge_in=LiveKit(min_words=2)).text


class TextModel:
    """Stands for a turn model that the agent has."""

    model = provider = "own"


@pytest.mark.parametrize("kind", ["logged", "unlogged"])
@pytest.mark.parametrize("model", [None, TextModel()], ids=["default", "text"])
def test_an_agent_with_its_own_model_keeps_it_and_gets_it_back(kind, model, tmp_path, caplog):
    inference = pytest.importorskip("livekit.agents.inference")
    today = LiveKit(turn_detection=kind, vad="plugin", unlikely_threshold=0.02, min_delay=0.3, max_delay=2.4)
    (simplest,) = today.grid(min_delay=0.6, max_delay=1.5)
    own = {"vad": inference.VAD(), **({"turn_detection": model} if model else {})}

    def check(session, delays):
        assert session.vad is own["vad"]
        assert session.turn_detection is model or type(session.turn_detection) is inference.TurnDetector
        assert (session.options.endpointing["min_delay"], session.options.endpointing["max_delay"]) == delays

    made = export(simplest, previous=today)
    assert list(made.files()) == [made.name] and setting_of("livekit", made.save(tmp_path)) == simplest
    module = module_of(made)
    check(session_of(module["session_options"](**own)), (0.6, 1.5))
    check(session_of(module["session_options"](module["PREVIOUS"], **own)), (0.3, 2.4))
    exec(made.own_options, {"session": (pasted := session_of(own))})
    check(pasted, (0.6, 1.5))

    module = module_of(export(today.with_policy(POLICY), previous=today))
    assert module["SETTING"]["fallback_wait"] == 2.4
    check(
        session_of(module["session_options"](module["PREVIOUS"], log=tmp_path, call="c", **own)), (0.3, 2.4)
    )
