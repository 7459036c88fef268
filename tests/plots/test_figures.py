"""Figures obey the theme, and can be changed afterwards as any Matplotlib figure can."""

import matplotlib
import numpy as np
import pytest
from cycler import cycler
from matplotlib import pyplot
from matplotlib.colors import same_color, to_rgb

import turnlab as tl
from tests.support.population import ORDINARY
from turnlab import analysis, plots

HOSTILE = r"_from $5 to $\nonsense{"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def drawn():
    return ORDINARY.draw(30, np.random.default_rng(0))


@pytest.fixture(scope="module")
def result(drawn):
    return tl.sweep(*drawn, timeouts=[2.0])


@pytest.fixture(scope="module")
def figures(drawn, result, demo):
    outcomes = tl.evaluate(*drawn, tl.Policy(0.5, 0.3, 2.0)).assign(task=HOSTILE)
    comparison = analysis.compare(outcomes, tl.evaluate(*drawn, tl.Policy(0.5, 1.0, 2.0)), by="task")
    return {
        "frontier": lambda **more: plots.frontier({HOSTILE: result.frontier()}, **more),
        "heat_map": lambda **more: plots.heat_map(result.table, **more),
        "slices": lambda **more: plots.slices(tl.summarize(outcomes, by="task"), **more),
        "differences": lambda **more: plots.differences(comparison, **more),
        "calibration": lambda **more: plots.calibration(analysis.calibration(*drawn), **more),
        "pause_lengths": lambda **more: plots.pause_lengths(demo.pauses, **more),
    }


def pixels(ax):
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba())[..., :3] / 255


@pytest.mark.parametrize(
    "name", ["frontier", "heat_map", "slices", "differences", "calibration", "pause_lengths"]
)
def test_a_figure_takes_the_theme_and_any_title(figures, name):
    with matplotlib.rc_context({"axes.facecolor": "black", "axes.prop_cycle": cycler(color=["magenta"])}):
        ax = figures[name](title=HOSTILE)
    assert same_color(ax.get_facecolor(), "black")
    assert (np.abs(pixels(ax) - to_rgb("magenta")).max(axis=2) < 0.1).any()
    ax.set_title("mine")
    assert [ax.get_title(side) for side in ("left", "center", "right")] == ["", "mine", ""]


@pytest.mark.parametrize("first", [True, False])
def test_the_frontier_takes_log_axes_before_or_after_it_is_drawn(result, first):
    _, ax = pyplot.subplots()
    if first:
        ax.set(xscale="log", yscale="log")
    plots.frontier({"model": result.frontier()}, bands={"model": result.band(resamples=20)}, ax=ax)
    ax.set(xscale="log", yscale="log")
    assert 0.01 < ax.get_xlim()[0] < result.frontier().latency_mean.min() and ax.get_xlim()[1] < 5
    assert 1e-4 < ax.get_ylim()[0] < 0.05


def test_linear_axes_start_at_zero(figures):
    ax = figures["frontier"]()
    assert (ax.get_xlim()[0], ax.get_ylim()[0], figures["slices"]().get_xlim()[0]) == (0, 0, 0)
    assert ax.get_xlim()[1] < 3


@pytest.mark.parametrize("palette", [["red"], {"model": "red"}, "blend:red,red"])
def test_the_frontier_takes_a_palette(result, palette):
    ax = plots.frontier({"model": result.frontier()}, palette=palette)
    assert same_color(ax.lines[0].get_color(), "red")


def test_the_legend_and_the_band_follow_a_recoloured_line(result):
    ax = plots.frontier({"model": result.frontier()}, bands={"model": result.band(resamples=20)})
    ax.lines[0].set_color("red")
    ax.figure.canvas.draw()
    assert same_color(ax.get_legend().legend_handles[0].get_color(), "red")
    assert same_color(ax.collections[0].get_facecolor()[0, :3], "red")


def test_a_name_with_an_underscore_stays_in_the_legend(figures):
    assert "_from" in figures["frontier"]().get_legend().texts[0].get_text()


def test_a_heat_map_shows_the_counts_of_its_table(drawn):
    table = tl.sweep(*drawn, thresholds=[0.3, 0.6], delays=[0.2, 0.4, 0.9], timeouts=[2]).table
    shown = [text.get_text().split("\n")[1] for text in plots.heat_map(table).texts]
    assert shown == [f"({count})" for count in table.sort_values(["delay", "threshold"]).cutoffs]


def test_a_fine_grid_is_thinned_for_a_heat_map(result):
    ax = plots.heat_map(result.table)
    assert len(ax.texts) == 81 and str(result.table.threshold.nunique()) in ax.get_xlabel()
