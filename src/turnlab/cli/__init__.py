"""The ``turnlab`` command."""

from turnlab.cli.parser import main

__all__ = ["main"]
