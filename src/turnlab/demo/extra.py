"""The optional packages that rendering needs."""

import functools
from importlib import metadata

from turnlab._base.errors import TurnlabError


@functools.cache
def require(package: str) -> str:
    """The installed version of a package from the demo-voices extra."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise TurnlabError(
            f"Rendering the demo corpus needs {package}. It comes with the demo-voices extra, "
            "which is optional because Piper is GPL: pip install 'turnlab[demo-voices]'"
        ) from None
