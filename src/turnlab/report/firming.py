"""The frontier of the callers scored so far, drawn while a detector is still at work."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from IPython.display import DisplayHandle

from turnlab import plots
from turnlab._base.wording import counted
from turnlab.analysis.sweep import sweep
from turnlab.detectors.progress import Progress
from turnlab.report import kernel, output


@contextmanager
def progress() -> Iterator[Callable[[Progress], None] | None]:
    """Give ``score_all`` an ``on_progress`` that draws the frontier as it firms up, and clear it afterwards.

    Yields:
        The callback. It is None where nobody is watching, as under papermill.
    """
    if not kernel.is_interactive():
        yield None
        return
    place = DisplayHandle()
    shown = False

    def draw(so_far: Progress) -> None:
        nonlocal shown
        if not {"hold", "end"} <= set(so_far.pauses["label"]):
            return
        curves = {name: sweep(so_far.pauses, table).frontier() for name, table in so_far.scores.items()}
        title = f"So far, not final: {so_far.callers_done:,} of {counted(so_far.callers, 'caller')}"
        drawn = plots.frontier(curves, title=title)
        bundle = {"image/png": base64.b64encode(output.png(drawn)).decode(), "text/plain": title}
        show = place.update if shown else place.display
        show(bundle, raw=True, metadata={"image/png": {"width": output.shown_width(drawn)}})
        shown = True

    try:
        yield draw
    finally:
        if shown:
            place.update({"text/plain": ""}, raw=True)
