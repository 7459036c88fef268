"""Widgets that notice when their kernel is gone, and do not go on as if it were there."""

from pathlib import Path
from typing import Any

import anywidget

_STATIC = Path(__file__).parent / "static"


def script(*paths: str | Path) -> str:
    """A widget's module: kernel.js, and then these files, which may be named from static/."""
    return "\n".join((_STATIC / path).read_text(encoding="utf-8") for path in ("kernel.js", *paths))


class KernelWatch(anywidget.AnyWidget):
    """In a box, it stops the other widgets while the kernel does not answer, and says why."""

    _esm = script("kernel_watch.js")

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.on_msg(self._answer)

    def receive(self, content: dict[str, Any]) -> None:
        """Act on a message from the page, before it is answered."""

    def _answer(self, _widget: object, content: dict[str, Any], _buffers: object) -> None:
        self.receive(content)
        self.send({"ticket": content["ticket"]})
