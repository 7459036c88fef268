"""Takes the scorer's place in an export that has no detector of its own."""

from typing import Any


class Scorer:
    """This export was measured with no detector that it could run."""

    def __init__(self, *location: Any) -> None:
        raise TypeError("This setting has a turn model. Pass detector=, a function that builds it.")
