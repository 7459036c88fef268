"""Functions that show results in a notebook, and store them when it runs under ``turnlab run``.

Any text that you pass is shown as it is, and is never read as Markdown or HTML.

``turnlab run`` turns the notebook into a page, report.html. The output of ``answer``, ``menu``, ``next_step``
and ``code(..., first=True)``, and the blockers and cautions of ``findings``, go to the top of that page
wherever they are called. In a notebook of your own, three cell tags also control the layout. ``first-screen``
moves a cell's figure or text to the top, beside the next command. ``folded``, on a cell that starts with "##
", collapses that section unless it has a warning. ``not-in-report`` leaves the cell out.

``record`` tells ``turnlab gate`` what was measured. A private run anonymises only the calls that come from
``turnlab.load``. If a parameter accepts more types than its default shows, annotate it, as in ``wait: float |
str = "auto"``.

The names here are imported on first use, so that rendering a page loads neither pandas nor Matplotlib.
"""

from typing import TYPE_CHECKING, Any

from turnlab._base import lazy

if TYPE_CHECKING:
    from turnlab.report.commands import code, next_step
    from turnlab.report.explorer import explore
    from turnlab.report.listening import cases
    from turnlab.report.menu_display import menu
    from turnlab.report.output import answer, figure, findings, record, say, table, warn
    from turnlab.report.provenance import corpus, detectors, setting
    from turnlab.report.review import reviewer
    from turnlab.report.sentences import headline, if_enough_data

__all__ = [
    "answer",
    "cases",
    "code",
    "corpus",
    "detectors",
    "explore",
    "figure",
    "findings",
    "headline",
    "if_enough_data",
    "menu",
    "next_step",
    "record",
    "reviewer",
    "say",
    "setting",
    "table",
    "warn",
]

_NAMES = {
    "commands": ("code", "next_step"),
    "explorer": ("explore",),
    "listening": ("cases",),
    "menu_display": ("menu",),
    "output": ("answer", "figure", "findings", "record", "say", "table", "warn"),
    "provenance": ("corpus", "detectors", "setting"),
    "review": ("reviewer",),
    "sentences": ("headline", "if_enough_data"),
}
_HOMES = {name: f"{__name__}.{module}" for module, names in _NAMES.items() for name in names}


def __getattr__(name: str) -> Any:
    return lazy.attribute(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return lazy.names(__name__)
