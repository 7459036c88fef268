"""Sliders that move a policy along the frontier."""

import functools
import html
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import ipywidgets
import numpy as np
import pandas as pd
import traitlets
from IPython.display import display

from turnlab import plots
from turnlab.analysis.gains import Family
from turnlab.analysis.menu_table import chosen
from turnlab.analysis.rows import CUTOFF_COST, MAX_WAIT
from turnlab.core.failures import worst_cases
from turnlab.core.outcomes import outcomes_of
from turnlab.core.pauses import min_hold_of
from turnlab.core.policies import EPSILON, ByState, Curve, Policy, policies_in, reads_scores
from turnlab.core.pricing import CURVE
from turnlab.core.scored_pauses import ScoredPauses, join_scores
from turnlab.core.slices import length_bands
from turnlab.core.sweep import policies_of, sweep
from turnlab.corpus.corpus import Corpus
from turnlab.report import kernel, output
from turnlab.report.listening import caption, embedded, player

_CASES = 2
_MOST_SLICES = 12
_WAIT_STEP, _LONGEST_WAIT, _LONGEST_TYPED_WAIT = 0.05, 5.0, 60.0
_TITLES = {"threshold": "Threshold", "delay": "Delay (s)", "timeout": "Timeout (s)", "price": "Price (s)"}
_PRICES = (0.5, 0.7, 1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 70, 100)
#: A saved notebook keeps a reference to the sliders, but not the sliders. So the still view is an output of
#: its own, just before them, and these rules show exactly one of the two.
_RULES = """<style>
.jp-OutputArea-child:has(.turnlab-still):has(+ * .turnlab-live),
.jp-OutputArea-child:has(.turnlab-still) + .jp-OutputArea-child:not(:has(.turnlab-live)) { display: none; }
</style>"""
_LIVE_RULES = """<style>
.turnlab-stage { position: relative; width: fit-content; max-width: 100%; }
.turnlab-stage > * { margin: 0; }
.turnlab-stage > :last-child { position: absolute; inset: 0; }
.turnlab-live .widget-html-content { line-height: 1.4; }
</style>"""

Scores: TypeAlias = pd.DataFrame | None


def explore(
    corpus: Corpus,
    scores: Scores | Mapping[str, Scores],
    policy: Policy | Curve | ByState | None = None,
    *,
    menu: pd.DataFrame | None = None,
    private: bool = False,
) -> None:
    """Show sliders that move a policy. A point on the frontier, counts and clips follow them.

    The price of a cutoff gives the wait curve that is cheapest at that price. The other three sliders give a
    threshold, a delay and a timeout. The view is of whichever was moved last.

    In a report, and in a notebook that is opened again, the opening view is shown without sliders.

    Args:
        corpus: The calls.
        scores: A detector's scores, or None for silence alone. Of several by name, as ``score_all`` gives
            them, the sliders use the one that ``menu`` recommends, or else the last.
        policy: Where the sliders open; by default at the recommended row. If a slider would do nothing
            there, they open at a setting where all act, and the view says so.
        menu: The result of ``analysis.menu``. Its budget and rows are marked, and a button goes to each row.
        private: Whether to leave out the audio and the words.
    """
    explorer = Explorer(corpus, scores, policy, menu, private)
    output.show(explorer.still(), explorer.sentence)
    if kernel.is_interactive():
        from turnlab.report.kernel_watch import (
            KernelWatch,  # It is slow to import, and a run has no use for it.
        )

        explorer.widget.children = (KernelWatch(), *explorer.widget.children)
        display(explorer.widget._repr_mimebundle_() | {"text/plain": ""}, raw=True)


def idle_sliders(
    scored: ScoredPauses, threshold: float | None, delay: float, timeout: float
) -> dict[str, str]:
    """The sliders that decide no pause at this position, each with the reason."""
    if not scored.has_scores:
        return dict.fromkeys(("threshold", "delay"), "there are no scores, so only the timeout can answer")
    if delay >= timeout - EPSILON:
        reason = "the delay is not shorter than the timeout, so the score is never used"
        return dict.fromkeys(("threshold", "delay"), reason)
    crossings = scored.crossings(threshold)[scored.hold | scored.end]
    if crossings.min() >= timeout:
        return {"delay": "no score is above the threshold before the timeout"}
    if crossings.min() > delay + EPSILON:
        return {"delay": f"no score is above the threshold until {crossings.min():.2f} s"}
    reaches_timeout = scored.end | (scored.hold & (scored.duration > delay + EPSILON))
    if scored.crossings(threshold)[reaches_timeout].max() < timeout - EPSILON:
        return {"timeout": "every score is above the threshold, so no pause waits for it"}
    return {}


def opening(scored: ScoredPauses, wanted: Policy | None) -> Policy:
    """``wanted`` if every slider that can act does so there, and otherwise a setting at which they do."""
    if not scored.has_scores:
        timeout = 1.0 if wanted is None else wanted.timeout
        return Policy(None, timeout, timeout)
    if wanted is not None and not idle_sliders(scored, **vars(wanted)):
        return wanted
    levels = _thresholds(scored)
    threshold = levels[(len(levels) - 1) // 2]
    first = scored.crossings(threshold).min()
    delay = max(0.5, min_hold_of(scored.pauses), round(first + _WAIT_STEP, 2))
    if not np.isfinite(delay):
        delay = 0.5
    return Policy(threshold, delay, max(delay + 1.0, 2.0 if wanted is None else wanted.timeout))


def _thresholds(scored: ScoredPauses) -> list[float]:
    """The percentiles of the scores, to the four digits that a sentence shows of a threshold."""
    scores = scored.best[(scored.hold | scored.end) & np.isfinite(scored.best)]
    if not len(scores):
        return [0.5]
    return sorted({float(f"{level:.4g}") for level in np.percentile(scores, range(101), method="nearest")})


class Explorer:
    """The figure is drawn once. A move only repositions a dot over it, which is what keeps moves quick."""

    def __init__(
        self,
        corpus: Corpus,
        scores: Scores | Mapping[str, Scores],
        policy: Policy | Curve | ByState | None,
        menu: pd.DataFrame | None,
        private: bool,
    ) -> None:
        self.corpus, self.private = corpus, private
        lineup = _named(scores)
        self.detector = list(lineup)[-1]
        if menu is not None:
            best = chosen(menu)
            if lineup.get(best["detector"]) is not None:
                self.detector = best["detector"]
            if policy is None and _is_policy(best["policy"]):
                policy = best["policy"]
        pauses = corpus.pauses.assign(length=length_bands(corpus.pauses))
        self.scored = join_scores(pauses, lineup[self.detector])
        self.columns = [
            column
            for column in ("length", "prompt", "task", "language", "condition")
            if column in pauses and 1 < pauses[column].nunique() <= _MOST_SLICES
        ]
        results = {name: sweep(corpus.pauses, table) for name, table in lineup.items()}
        curves = {name: result.frontier() for name, result in results.items()}
        self._policies = policies_of({self.detector: results[self.detector]}, "hold")
        self.ax = plots.frontier(curves, menu=menu, title=corpus.title)
        self.image = output.png(self.ax)
        self._case_html = functools.lru_cache(maxsize=256)(self._render_case)

        #: What is shown in place of the three sliders' policy, until one of them is moved.
        self.other: Policy | Curve | ByState | None = None if isinstance(policy, Policy) else policy
        start = opening(self.scored, policy if isinstance(policy, Policy) else None)
        self.note = ""
        if isinstance(policy, Policy) and start != policy:
            self.note = f'At "{policy}" a slider would do nothing, so they open where each one acts.'
        self.options = {} if menu is None else self._reachable(menu)
        self.sliders = self._make_sliders(start)
        self.price = _Slider("price", _PRICES, CUTOFF_COST, disabled=not self.scored.has_scores)
        self.idle = ipywidgets.HTML()
        self.point, self.details, self.cases = (ipywidgets.HTML() for _ in range(3))
        self.widget = self._lay_out()
        for slider in self.sliders.values():
            slider.observe(lambda _change: self.show(None), names="value")
        self.price.observe(lambda change: self.show(self.curve_at(change["new"])), names="value")
        self.refresh()

    def curve_at(self, price: float) -> Policy | Curve:
        """The cheapest curve if a cutoff is worth ``price`` seconds."""
        everyone, family = np.ones(len(self._policies.cases), dtype=bool), Family(self.detector, CURVE, False)
        return self._policies.priced(family, everyone, np.array([price]), MAX_WAIT).policies[0].policy

    def show(self, other: Policy | Curve | ByState | None) -> None:
        self.other = other
        self.refresh()

    def _reachable(self, menu: pd.DataFrame) -> dict[str, Any]:
        """The rows that these sliders can be set to. Those of another detector are only marked."""
        return {
            str(option): row["policy"]
            for option, row in menu.iterrows()
            if _is_policy(row["policy"])
            and (row["detector"] == self.detector or not any(map(reads_scores, policies_in(row["policy"]))))
        }

    def _make_sliders(self, start: Policy) -> dict[str, Any]:
        """Each has a list of stops, with the opening and the options among them, so nothing is rounded."""
        exact = [start, *(one for one in self.options.values() if isinstance(one, Policy))]
        waits = np.arange(self.corpus.min_hold, _LONGEST_WAIT + EPSILON, _WAIT_STEP).round(3).tolist()
        waits += [wait for one in exact for wait in (one.delay, one.timeout)]
        levels = _thresholds(self.scored) + [one.threshold for one in exact if one.threshold is not None]
        unused = not self.scored.has_scores
        return {
            "threshold": _Slider("threshold", levels, start.threshold, disabled=unused),
            "delay": _Slider("delay", waits, start.delay, disabled=unused),
            "timeout": _Slider("timeout", waits, start.timeout, disabled=False),
        }

    def _lay_out(self) -> Any:
        buttons = []
        for option, policy in self.options.items():
            buttons.append(ipywidgets.Button(description=f"Go to {option}"))
            buttons[-1].on_click(lambda _button, policy=policy: self.go_to(policy))
        # The picture is a widget of its own, so that it is sent to the browser once.
        stage = ipywidgets.Box([ipywidgets.HTML(self._picture("")), self.point]).add_class("turnlab-stage")
        note = ipywidgets.HTML(_LIVE_RULES + output.markup(html.escape(self.note)))
        options = ipywidgets.Box(buttons, layout={"flex_flow": "row wrap"})
        parts = [
            note,
            options,
            *self.sliders.values(),
            self.price,
            self.idle,
            stage,
            self.details,
            self.cases,
        ]
        return ipywidgets.VBox(parts).add_class("turnlab-live")

    def go_to(self, policy: Policy | Curve | ByState) -> None:
        if isinstance(policy, Policy):
            for name, value in vars(policy).items():
                if value is not None:
                    self.sliders[name].value = value
        self.show(None if isinstance(policy, Policy) else policy)

    def still(self) -> str:
        """The present view, without sliders."""
        note = html.escape(f"This is a still view. Run the cell in JupyterLab for the sliders. {self.note}")
        view = self._picture(self.point.value) + self.details.value + self.cases.value
        return f'<div class="turnlab-still"><p class="turnlab-note">{note}</p>{view}</div>{_RULES}'

    def _picture(self, overlay: str) -> str:
        size = f'style="display:block;width:{output.shown_width(self.ax)}px;max-width:100%"'
        image = embedded("img", "image/png", self.image, f'alt="Frontier" {size}')
        return f'<div style="position:relative;width:fit-content;max-width:100%">{image}{overlay}</div>'

    def refresh(self) -> None:
        threshold, delay, timeout = (slider.value for slider in self.sliders.values())
        reasons = idle_sliders(self.scored, threshold, delay, timeout)
        self.idle.value = _idle_html(reasons if self.other is None else {})
        policy: Policy | Curve | ByState
        if self.other is not None:
            policy = self.other
            setting = f"If you {self._policies.describe(self._policies.candidate(self.detector, policy))}"
        elif self.scored.has_scores and delay < timeout:
            policy = Policy(threshold, delay, timeout)
            setting = f"With {self.detector} set to {policy}"
        else:
            policy = Policy(None, timeout, timeout)
            setting = f"If you {policy}"
        outcomes = outcomes_of(self.scored, policy)
        holds = outcomes[self.scored.hold]
        cut, latency = holds["verdict"] == "cutoff", outcomes["latency"].mean()
        self.sentence = (
            f"{setting}, {cut.sum():,} of {len(cut):,} holds are cut off ({cut.mean():.1%}) "
            f"and the mean wait is {latency:.2f} s."
        )
        self.point.value = self._dot(latency, cut.mean())
        tables = "".join(_slice_table(cut, holds[column]) for column in self.columns)
        self.details.value = output.markup(
            f'<p class="turnlab-result"><b>{html.escape(self.sentence)}</b> That is the red dot.</p>'
            f'<div class="turnlab-slices">{tables}</div>'
        )
        worst = worst_cases(outcomes, count=_CASES).to_dict("records")
        self.cases.value = output.markup("".join(self._case_html(tuple(_playable(case))) for case in worst))

    def _dot(self, latency: float, rate: float) -> str:
        """A point past the edge of the figure stays on that edge, and is drawn hollow."""
        inside = self.ax.transLimits.transform((latency, rate))
        shown = np.clip(inside, 0, 1)
        left, bottom = 100 * self.ax.get_position().p0 + 100 * shown * self.ax.get_position().size
        fill = "#d55e00" if np.allclose(inside, shown) else "transparent"
        return (
            f'<div class="turnlab-dot" style="position:absolute;left:{left:.2f}%;bottom:{bottom:.2f}%;'
            f"width:14px;height:14px;box-sizing:border-box;margin:-7px;border-radius:50%;"
            f'border:2px solid #d55e00;background:{fill}"></div>'
        )

    def _render_case(self, items: tuple[tuple[str, Any], ...]) -> str:
        case = dict(items)
        content = caption(self.corpus, case, private=self.private)
        return content if self.private else content + player(self.corpus, case)


def _is_policy(policy: Any) -> bool:
    """A runtime's setting is none."""
    return all(isinstance(each, Policy | Curve) for each in policies_in(policy))


def _idle_html(reasons: Mapping[str, str]) -> str:
    if not reasons:
        return "&nbsp;"
    names, verb = " and ".join(reasons).capitalize(), "does" if len(reasons) == 1 else "do"
    return f"<em>{names} {verb} nothing here: {next(iter(reasons.values()))}.</em>"


def _named(scores: Scores | Mapping[str, Scores]) -> dict[str, Scores]:
    if scores is None:
        return {"silence": None}
    if isinstance(scores, pd.DataFrame):
        return {"silence": None, scores.attrs.get("facts", {}).get("name", "the detector"): scores}
    return {"silence": None, **scores}


def _playable(case: dict[Any, Any]) -> list[tuple[str, Any]]:
    keys = ("pause_id", "call_id", "start", "duration", "label", "fire", "cause", "score")
    return [(key, case[key]) for key in keys if key in case]


class _Slider(ipywidgets.HBox):
    """A slider beside a box with its ``value``. A typed number counts as it is, also between two stops."""

    value = traitlets.Float()

    def __init__(self, name: str, stops: Iterable[float], value: float | None, *, disabled: bool) -> None:
        self._stops = sorted(set(stops))
        value = self._stops[0] if value is None else value
        self._handle = ipywidgets.SelectionSlider(
            options=[(str(stop), stop) for stop in self._stops],
            value=value,
            description=_TITLES[name],
            disabled=disabled,
            readout=False,
            layout={"width": "450px"},
        )
        looks = {"value": value, "disabled": disabled, "layout": {"width": "7em", "flex": "none"}}
        if name == "threshold":
            box = ipywidgets.FloatText(step=0.01, **looks)
        elif name == "price":
            box = ipywidgets.BoundedFloatText(min=0.1, max=1000, step=0.5, **looks)
        else:
            longest = max(_LONGEST_TYPED_WAIT, self._stops[-1])
            box = ipywidgets.BoundedFloatText(min=self._stops[0], max=longest, step=_WAIT_STEP, **looks)
        super().__init__([self._handle, box])
        traitlets.link((box, "value"), (self, "value"))
        self.observe(self._move_handle, names="value")
        self._handle.observe(self._follow_handle, names="value")

    def _nearest_stop(self) -> float:
        return min(self._stops, key=lambda stop: abs(stop - self.value))

    def _move_handle(self, _change: object) -> None:
        self._handle.value = self._nearest_stop()

    def _follow_handle(self, _change: object) -> None:
        if self._handle.value != self._nearest_stop():
            self.value = self._handle.value


def _slice_table(cut: pd.Series, values: pd.Series) -> str:
    counts = cut.groupby(values, observed=True).agg(["sum", "size"])
    rows = "".join(
        f"<tr><td>{html.escape(str(name))}&nbsp;</td><td>{events:,} of {n:,} ({events / n:.0%})</td></tr>"
        for name, events, n in counts.itertuples()
    )
    return f'<table><tr><th colspan="2">Cutoffs by {values.name}</th></tr>{rows}</table>'
