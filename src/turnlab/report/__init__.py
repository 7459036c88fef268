"""What a notebook shows its reader.

Under ``turnlab run`` it is also stored in the run folder. Text is always shown as text, never as markup.

In a notebook of your own, cell tags lay out report.html:

- ``first-screen``: the cell's figure or text stands at the top, beside the next command.
- ``folded``: on a cell that starts with "## ", the section is folded. One with a warning starts open.
- ``not-in-report``: the cell is left out.

``answer``, ``menu``, ``next_step``, ``code(..., first=True)`` and the blockers and cautions of ``findings``
go to the top wherever they are called.
``record`` tells the gate what was measured. A private run covers the calls of ``turnlab.load``.
A parameter whose default does not show its kinds takes an annotation, as in ``wait: float | str = "auto"``.

The names are imported on first use, so that rendering a page loads neither pandas nor Matplotlib.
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
