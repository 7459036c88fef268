"""The errors turnlab raises on purpose."""


class TurnlabError(Exception):
    """Bad input or a refused request. The message says what is wrong and how to fix it."""

    def _render_traceback_(self) -> list[str]:
        """What IPython and JupyterLab show in place of the traceback. ``%debug`` still has the frames."""
        return [f"{type(self).__name__}: {self}", *getattr(self, "__notes__", [])]


class NotEnoughData(TurnlabError):
    """No policy can be vouched for with these calls.

    ``groups`` is the number of independent groups (speakers, else calls) at hand and ``needed`` is
    about how many would do. ``needed`` is None when more calls of the same kind would not help.
    """

    def __init__(self, message: str, groups: int = 0, needed: int | None = None) -> None:
        super().__init__(message)
        self.groups = groups
        self.needed = needed
