"""Sliders that move a policy along the frontier."""

import functools
import html
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import ipywidgets
import numpy as np
import pandas as pd
from IPython.display import display

from turnlab import analysis, plots
from turnlab.core.frontier import pick_point
from turnlab.core.outcomes import evaluate
from turnlab.core.policies import ByState, Curve, Policy, plain_timeout
from turnlab.core.slices import slice_values, sliceable
from turnlab.core.sweep import sweep
from turnlab.corpus.corpus import Corpus
from turnlab.report import kernel, output
from turnlab.report.listening import caption, embedded, player

_CASES = 2
_SLICE_BY, _MOST_SLICES = ("length", "prompt", "task", "language", "condition"), 12
_WAIT_STEP, _LONGEST_WAIT = 0.05, 5.0
#: With no policy to start from, the sliders open at the fastest point that cuts off this share of holds.
_OPENING_RATE = 0.1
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
    """In JupyterLab, show sliders for a threshold, a delay and a timeout, and the effect of each choice.

    As you move a slider, a dot moves on the plot of latency against cutoffs, and the counts and audio clips
    are updated. Without scores there is only a slider for the timeout. A stored report, or a notebook that is
    reopened, shows the starting view without the sliders.

    Args:
        corpus: The calls.
        scores: A detector's scores, or None for a plain silence timeout. It can also be several detectors'
            scores by name, as ``score_all`` returns them. The sliders then use the detector that ``menu``
            recommends, or else the last one.
        policy: The policy at which the sliders start. They cannot represent a ``Curve`` or a ``ByState``, so
            such a policy is marked on the plot, and the sliders start at the fastest setting that has no more
            cutoffs than it does.
        menu: The result of ``turnlab.analysis.menu``. Its rows are marked on the plot, and the sliders start
            near the chosen one.
        private: Pass True to leave out the audio and the words.
    """
    explorer = Explorer(corpus, scores, policy, menu, private)
    output.show(explorer.still(), explorer.sentence)
    if kernel.is_interactive():
        from turnlab.report.kernel_watch import KernelWatch  # It is slow to import.

        explorer.widget.children = (KernelWatch(), *explorer.widget.children)
        display(explorer.widget._repr_mimebundle_() | {"text/plain": ""}, raw=True)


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
        self.detector, rate, marked = list(lineup)[-1], _OPENING_RATE, None
        if menu is not None:
            row = analysis.chosen(menu)
            rate = row["holds_cut"] / row["holds"]
            if lineup.get(row["detector"]) is not None:
                self.detector = row["detector"]
        self.scores = lineup[self.detector]
        curves = {name: sweep(corpus.pauses, table).frontier() for name, table in lineup.items()}
        if isinstance(policy, Curve | ByState):
            marked = analysis.points({"your policy": evaluate(corpus.pauses, self.scores, policy)})
            rate = (marked["cutoffs"] / marked["holds"]).item()
        if not isinstance(policy, Policy):
            own = curves[self.detector].assign(detector=self.detector)
            _, policy = pick_point(own, float(np.clip(rate, 1e-9, 1 - 1e-9)))

        self.ax = plots.frontier(curves, points=marked, menu=menu, title=corpus.title)
        self.image = output.png(self.ax)
        slices = {name: slice_values(corpus.pauses, name) for name in sliceable(corpus.pauses, _SLICE_BY)}
        self.slices = {
            name: values for name, values in slices.items() if 1 < values.nunique() <= _MOST_SLICES
        }
        self._case_html = functools.lru_cache(maxsize=256)(self._render_case)

        self.sliders = self._make_sliders(policy)
        self.point, self.details, self.cases = (ipywidgets.HTML() for _ in range(3))
        # The picture is a widget of its own, so that it is sent to the browser once.
        picture = ipywidgets.HTML(_LIVE_RULES + self._picture(""))
        stage = ipywidgets.Box([picture, self.point]).add_class("turnlab-stage")
        self.widget = ipywidgets.VBox([*self.sliders.values(), stage, self.details, self.cases])
        self.widget.add_class("turnlab-live")
        for slider in self.sliders.values():
            slider.observe(self._moved, names="value")
        self.refresh()

    def _make_sliders(self, start: Policy) -> dict[str, Any]:
        waits = np.arange(self.corpus.min_hold, _LONGEST_WAIT + _WAIT_STEP / 2, _WAIT_STEP).round(3).tolist()
        waits += [start.delay, start.timeout]
        timeout = _slider("Timeout (s)", waits, start.timeout)
        if self.scores is None:
            return {"timeout": timeout}
        finite = self.scores["score"][np.isfinite(self.scores["score"])]
        levels = [float(f"{level:.4g}") for level in finite.quantile(np.linspace(0, 1, 101)).fillna(0.5)]
        threshold = levels[50] if start.threshold is None else start.threshold
        return {
            "threshold": _slider("Threshold", [*levels, threshold], threshold),
            "delay": _slider("Delay (s)", waits, start.delay),
            "timeout": timeout,
        }

    @property
    def policy(self) -> Policy:
        """What the sliders show."""
        values = {name: slider.value for name, slider in self.sliders.items()}
        return plain_timeout(values["timeout"]) if self.scores is None else Policy(**values)

    def _moved(self, change: Mapping[str, Any]) -> None:
        """A delay cannot pass the timeout, so whichever was moved pushes the other."""
        delay, timeout = self.sliders.get("delay"), self.sliders["timeout"]
        if delay is not None and delay.value > timeout.value:
            pushed = timeout if change["owner"] is delay else delay
            pushed.value = change["new"]  # That is a move too, and refreshes the view.
        else:
            self.refresh()

    def refresh(self) -> None:
        outcomes = evaluate(self.corpus.pauses, self.scores, self.policy)
        cut = outcomes["verdict"][outcomes["label"] == "hold"] == "cutoff"
        latency = outcomes["latency"].mean()
        self.sentence = (
            f"With {self.detector} set to {self.policy}, {cut.sum():,} of {len(cut):,} holds are cut off "
            f"({cut.mean():.1%}) and the mean wait is {latency:.2f} s."
        )
        self.point.value = self._dot(latency, cut.mean())
        tables = "".join(_slice_table(name, cut, values) for name, values in self.slices.items())
        self.details.value = output.markup(
            f'<p class="turnlab-result"><b>{html.escape(self.sentence)}</b> That is the red dot.</p>'
            f'<div class="turnlab-slices">{tables}</div>'
        )
        worst = analysis.worst_cases(outcomes, count=_CASES)
        worst = worst.filter(["pause_id", "call_id", "start", "duration", "label", "fire", "cause", "score"])
        clips = [self._case_html(tuple(case.items())) for case in worst.to_dict("records")]
        self.cases.value = output.markup("".join(clips))

    def still(self) -> str:
        """The present view, without sliders."""
        note = "This is a still view. Run the cell in JupyterLab for the sliders."
        view = self._picture(self.point.value) + self.details.value + self.cases.value
        return f'<div class="turnlab-still"><p class="turnlab-note">{note}</p>{view}</div>{_RULES}'

    def _picture(self, overlay: str) -> str:
        size = f'style="display:block;width:{output.shown_width(self.ax)}px;max-width:100%"'
        image = embedded("img", "image/png", self.image, f'alt="Frontier" {size}')
        return f'<div style="position:relative;width:fit-content;max-width:100%">{image}{overlay}</div>'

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

    def _render_case(self, items: tuple[tuple[Any, Any], ...]) -> str:
        case = dict(items)
        content = caption(self.corpus, case, private=self.private)
        return content if self.private else content + player(self.corpus, case)


def _named(scores: Scores | Mapping[str, Scores]) -> dict[str, Scores]:
    if scores is None:
        return {"silence": None}
    if isinstance(scores, pd.DataFrame):
        return {"silence": None, scores.attrs.get("facts", {}).get("name", "the detector"): scores}
    return {"silence": None, **scores}


def _slider(title: str, stops: Iterable[float], value: float) -> Any:
    """A slider on a list of stops, so that the value that it opens with is never rounded."""
    options = [(f"{stop:.4g}", stop) for stop in sorted(set(stops))]
    layout = {"width": "540px", "max_width": "98%"}
    return ipywidgets.SelectionSlider(options=options, value=value, description=title, layout=layout)


def _slice_table(name: str, cut: pd.Series, values: pd.Series) -> str:
    counts = cut.groupby(values, observed=True).agg(["sum", "size"])
    rows = "".join(
        f"<tr><td>{html.escape(value)}&nbsp;</td><td>{events:,} of {n:,} ({events / n:.0%})</td></tr>"
        for value, events, n in counts.itertuples()
    )
    return f'<table><tr><th colspan="2">Cutoffs by {name}</th></tr>{rows}</table>'
