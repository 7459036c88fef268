"""From a folder of scripts to a saved corpus with its audio."""

from pathlib import Path

from tqdm.auto import tqdm

from tools.demo import labels, plan, render, scripts, timeline
from tools.demo.speech import Synthesiser
from turnlab._base import checks, files
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health.check import with_health

CALLS = 128


def build(folder: Path, out: Path, synthesise: Synthesiser, *, calls: int = CALLS, seed: int = 0) -> Corpus:
    """Render ``calls`` calls from the scripts in ``folder``, and save them with their labels in ``out``."""
    checks.require_count(calls, "calls")
    checks.require_count(seed, "seed", least=0)
    files.require_empty(out, "a corpus")
    scenarios = scripts.read_scenarios(folder)
    rows = []
    for planned in tqdm(plan.plan_calls(scenarios, calls=calls, seed=seed), unit="call", disable=None):
        laid_out = timeline.lay_out(planned, scenarios.slots, synthesise)
        audio = (out / "audio" / f"{planned.call_id}.opus").resolve()
        render.write_opus(audio, render.mix(laid_out))
        rows.append(labels.rows(laid_out, audio))
    corpus = with_health(labels.corpus_of(rows))
    corpus.save(out)
    return corpus
