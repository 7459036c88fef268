"""Saying what a result was measured on, and with what."""

import html
from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from turnlab._base.findings import at_level
from turnlab._base.findings import runs as findings
from turnlab._base.wording import counted
from turnlab.analysis.contrast import SIDES, Contrast
from turnlab.analysis.reopened import Reopened
from turnlab.core.outcomes import AnyPolicy
from turnlab.core.policies import Policy
from turnlab.corpus import prompts
from turnlab.corpus.corpus import Corpus, audio_hash, label_hash
from turnlab.corpus.health.problems import COPY
from turnlab.corpus.health.summary import health_summary, left_out
from turnlab.corpus.tables import PAUSE_LABELS
from turnlab.report import output
from turnlab.report.privacy import require_anonymised

#: The terminal names at most this many unreadable recordings.
_SHOWN = 10
_OF_A_SETTING = {
    *("setting", "detector", "detector_version", "origin", "option"),
    *("threshold", "delay", "timeout", "guaranteed"),
}
_SOURCES = {
    "human": "people",
    "script": "the scripts",
    "rule": "a rule",
    "model": "a model",
    "imported": "the table's author",
}

#: The facts of a detector that are remarks, and not columns of its table.
_CAVEATS = {
    "fallback": findings.detector_fell_back,
    "drift": findings.detector_drift,
    "note": findings.detector_note,
}


def corpus(data: Corpus | Contrast) -> None:
    """In a notebook, describe the calls that are analysed, with any faulty recordings and other caveats.

    Under ``turnlab run`` these facts are also stored in the run's manifest, where ``turnlab gate`` reads
    them.

    Args:
        data: The calls, as ``turnlab.load`` returns them, or the two sides of a comparison, as
            ``turnlab.analysis.contrast`` returns them.
    """
    if isinstance(data, Corpus):
        _one_corpus(data)
        return
    output.findings(blocker for run in data.runs for blocker in at_level(run.findings, "blocker"))
    if data.corpus is not None:
        _one_corpus(data.corpus)
    elif data.paired:
        _same_calls(data)
    else:
        _other_calls(data)


def _one_corpus(data: Corpus) -> None:
    require_anonymised(data)
    counts = {label: int((data.pauses["label"] == label).sum()) for label in PAUSE_LABELS}
    groups, sources = data.calls["group"].nunique(), sorted(data.calls["label_source"].unique())
    output.set_left_out(left_out(data))
    _unreadable(data)
    _health(data)
    output.say(
        f"Measured on {data.title}: {counted(len(data.calls), 'call')} from "
        f"{counted(groups, 'separate caller')}, with {counted(counts['hold'], 'hold')} and "
        f"{counted(counts['end'], 'end')}; {counted(counts['ambiguous'], 'ambiguous pause')} left out of "
        f"the rates. Labels were made by {' and '.join(_SOURCES[source] for source in sources)} "
        f"(annotation version {data.annotation_version})."
    )
    if data.partial and not _is_sample(data):
        output.findings([findings.partial_run(len(data.calls))])
    if caveats := [*data.notes, *prompts.caveats(data.pauses, data.turns, data.prompt_rules)]:
        output.warn("\n".join(caveats))
    identity = {
        "name": data.name,
        "annotation_version": data.annotation_version,
        "label_sources": sources,
        "label_hash": label_hash(data),
        "audio_hash": audio_hash(data),
        "calls": len(data.calls),
        "groups": groups,
        "pauses": counts,
        "excluded": len(data.excluded),
        "left_out": left_out(data),
        "synthetic": data.synthetic,
    }
    if _is_sample(data):
        identity["sample"] = data.sample
    if data.health_checked or len(data.health):
        # A copy that was left out is in no rate, so the gate does not count it as a broken recording.
        broken = data.health[
            data.health["call_id"].isin(data.calls["call_id"]) | (data.health["problem"] != COPY)
        ]
        problems = broken["problem"].value_counts().to_dict()
        identity["health"] = {"calls": broken["call_id"].nunique(), "problems": problems}
    output.store_facts(corpus=identity, partial=data.partial)


def _is_sample(data: Corpus) -> bool:
    """Whether the calls that were left out were left out at random."""
    return data.sample is not None and not data.sample["of_partial"]


def _unreadable(data: Corpus) -> None:
    """Name each recording that could not be read. The report puts this under its answer."""
    if data.excluded:
        output.table("excluded", pd.DataFrame({"reason": data.excluded}), show=False)
        output.store_facts(unreadable=list(data.excluded[:_SHOWN]))
        summary = f"{counted(len(data.excluded), 'recording')} could not be read, so the gate fails this run."
        _alert(summary, [("", reason) for reason in data.excluded])


def _health(data: Corpus) -> None:
    """Name each broken recording. The report puts this under its answer."""
    if data.health.empty:
        return
    output.table("health", data.health, show=False)
    copies_last = data.health.sort_values("problem", key=lambda kinds: kinds == COPY, kind="stable")
    rows = [(f"{row.call_id}: {row.problem}.", str(row.detail)) for row in copies_last.itertuples()]
    _alert(health_summary(data), rows)


def _alert(summary: str, rows: list[tuple[str, str]]) -> None:
    items = [f"<li><b>{html.escape(title)}</b> {html.escape(detail)}</li>" for title, detail in rows]
    content = (
        f"{html.escape(summary)}<details><summary>Which ones</summary><ul>{''.join(items)}</ul></details>"
    )
    output.show(content, "\n".join([summary, *map(" ".join, rows)]), "alert")


def detectors(scores: Mapping[str, pd.DataFrame | None]) -> None:
    """In a notebook, show what each detector declares about itself, and any caveats on its scores.

    Under ``turnlab run`` these facts are also stored in the run's manifest.

    Args:
        scores: Each detector's scores by its name, as ``turnlab.detectors.score_all`` returns them. An entry
            of None stands for a plain silence timeout, and is skipped.
    """
    rows = [
        {**frame.attrs.get("facts", {}), "name": name} for name, frame in scores.items() if frame is not None
    ]
    output.store_facts(detectors=rows)
    if rows:
        facts = pd.DataFrame(rows).set_index("name").drop(columns=["version", *_CAVEATS], errors="ignore")
        output.table("detectors", facts.dropna(axis=1, how="all").reset_index())
    for row in rows:
        output.findings(remark(row["name"], row[key]) for key, remark in _CAVEATS.items() if row.get(key))


def setting(
    detector: str | None,
    policy: AnyPolicy | None,
    summary: pd.DataFrame,
    *,
    guaranteed: bool,
    source: Reopened | None = None,
) -> None:
    """Store in the run's manifest which setting was evaluated, with its cutoff rate and mean latency.

    Nothing is shown. ``turnlab gate`` reads this record to say what it checked.

    Args:
        detector: The name of the detector whose scores the policy reads.
        policy: The rule for when to answer that was evaluated, such as a ``Policy`` or a ``Curve``.
        summary: The result of ``turnlab.summarize`` for that policy's outcomes, without ``by``.
        guaranteed: Whether the policy comes with a statistical guarantee on its cutoff rate for new callers.
        source: The earlier run that the outcomes come from, if there is one. Its record of the setting is
            then stored in place of ``detector`` and ``policy``.
    """
    numbers = asdict(policy) if isinstance(policy, Policy) else {}
    chosen = {"detector": detector, **numbers, "guaranteed": guaranteed}
    text = f"the function {getattr(policy, '__name__', '')}".rstrip() if callable(policy) else policy
    output.store_facts(setting={**chosen, "text": f"{detector}: {text}"})
    if source is not None:
        manifest = source.run.manifest
        output.store_facts(setting=manifest.get("setting"), detectors=manifest.get("detectors", []))
        chosen = {name: value for name, value in manifest.get("results", {}).items() if name in _OF_A_SETTING}
    rows = summary.set_index("metric")
    cutoffs, latency = rows.loc["cutoff_rate"], rows.loc["latency_mean"]
    counts = {"cutoffs": cutoffs["count"], "holds": cutoffs["n"], "cutoff_rate": cutoffs["estimate"]}
    output.record(**chosen, **counts, ends=latency["n"], latency_mean=latency["estimate"])


def _same_calls(sides: Contrast) -> None:
    manifests = [run.manifest for run in sides.runs]
    output.set_left_out(manifests[0].get("corpus", {}).get("left_out", ""))
    output.say(f"Measured on {sides.title}. Cohorts are named as in the baseline.")
    output.store_facts(
        corpus=manifests[0].get("corpus", {}),
        partial=any(manifest["partial"] for manifest in manifests),
        compared=[manifest["seal"] for manifest in manifests],
    )


def _other_calls(sides: Contrast) -> None:
    omitted, partial, synthetic = [], False, False
    notes: dict[str, list[str]] = {}
    for name, source, pauses in zip(SIDES, sides.sources, (sides.baseline, sides.candidate), strict=True):
        if isinstance(source, Corpus):
            require_anonymised(source)
            facts = {"left_out": left_out(source), "synthetic": source.synthetic, "partial": source.partial}
            own = [
                *source.excluded,
                *source.notes,
                *prompts.caveats(source.pauses, source.turns, source.prompt_rules),
            ]
            own += [health_summary(source)] if len(source.health) else []
            for note in own:
                notes.setdefault(note, []).append(name.capitalize())
        else:
            facts = source.manifest.get("corpus", {}) | {"partial": source.manifest["partial"]}
        if facts.get("left_out"):
            omitted.append(f"{name.capitalize()}: {facts['left_out']}")
        partial, synthetic = partial or bool(facts["partial"]), synthetic or bool(facts.get("synthetic"))
        calls = pauses["call_id" if "call_id" in pauses else "group"].nunique()
        output.say(
            f"The {name} has {counted(calls, 'call')} from {counted(pauses['group'].nunique(), 'caller')}."
        )
    output.set_left_out(" ".join(omitted))
    if caveats := [note if len(of) > 1 else f"{of[0]}: {note}" for note, of in notes.items()]:
        output.warn("\n".join(caveats))
    output.store_facts(
        corpus={"name": sides.title, "synthetic": synthetic},
        partial=partial,
        compared=[run.manifest["seal"] for run in sides.runs],
    )
