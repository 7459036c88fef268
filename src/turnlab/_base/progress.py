"""The progress bar: tqdm's, as a widget in JupyterLab and as text on stderr elsewhere."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import tqdm

#: Work that takes fewer seconds shows no bar.
_DELAY = 2.0

Item = TypeVar("Item")


def bar(items: Iterable[Item], *, total: int, title: str, unit: str) -> Iterator[Item]:
    """``items``, counted on a bar that goes away when they are done."""
    options = {"total": total, "desc": title, "unit": unit, "leave": False, "miniters": 1}
    if is_interactive():
        yield from _widget_bar(items, options)
    else:
        yield from tqdm.tqdm(items, delay=_DELAY, **options)


def _widget_bar(items: Iterable[Item], options: dict[str, Any]) -> Iterator[Item]:
    """The output is emptied afterwards, as a saved notebook would show an error for the closed widget."""
    from IPython.display import display
    from tqdm import notebook

    place = None
    with notebook.tqdm(display=False, **options) as widget:
        try:
            for item in items:
                widget.update()
                if place is None and widget.format_dict["elapsed"] >= _DELAY:
                    place = display(widget.container, display_id=True)
                yield item
        finally:
            if place is not None:
                place.update({"text/plain": ""}, raw=True)


def is_interactive() -> bool:
    """Whether this cell is run by hand. JupyterLab lets a cell ask for input, and papermill does not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kernel = getattr(shell, "kernel", None)
    return kernel is not None and bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
