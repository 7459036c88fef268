"""Render scenario scripts as a corpus of synthetic calls."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.demo import build, voices
from turnlab._base.errors import TurnlabError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.demo", description=__doc__)
    parser.add_argument("scripts", type=Path, help="a folder of scenario scripts, such as data/scenarios")
    parser.add_argument("out", type=Path, help="a new folder for the corpus")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", type=int, default=build.CALLS, help="default: %(default)s")
    options = parser.parse_args(arguments)
    try:
        corpus = build.build(
            options.scripts, options.out, voices.synthesise, calls=options.calls, seed=options.seed
        )
    except TurnlabError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"Wrote {corpus!r} to {options.out}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
