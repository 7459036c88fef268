"""How the exported code reports trouble."""

import logging

logger = logging.getLogger("turnlab.export")


class NoScore(Exception):
    """The detector gave no usable answer. ``cause`` is the word for it in the decision log."""

    def __init__(self, cause: str, problem: str) -> None:
        super().__init__(problem)
        self.cause = cause
