"""Where a benchmark's files come from: its pinned release, a local copy, or the demo corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import cache, checks, files
from turnlab._base.errors import TurnlabError
from turnlab.corpus.corpus import Corpus, label_hash
from turnlab.corpus.loading import load
from turnlab.formats.source import PathLike

#: A folder that holds this file was converted from the demo corpus.
STAND_IN = "turnlab-stand-in.json"
#: Raise it when a conversion or an unpacked layout changes.
_CACHE_VERSION = 1


@dataclass(frozen=True)
class Release:
    title: str
    repository: str
    revision: str
    #: Its credit and licence, which every report repeats.
    terms: str

    def locate(
        self, source: PathLike, patterns: Sequence[str], convert: Callable[[Corpus, Path], str]
    ) -> Path:
        """The files of ``"hub"``, ``"demo"`` or a path. ``convert`` writes a corpus in this schema."""
        if source == "hub":
            return self._download(patterns)
        if source == "demo":
            return self._stand_in(convert)
        if not isinstance(source, str | Path) or not Path(source).expanduser().exists():
            raise TurnlabError(
                f"There is no copy of {self.title} at {source}. Give the path of one, 'hub' to download "
                "the pinned release, or 'demo' for a synthetic stand-in."
            )
        return Path(source).expanduser()

    def facts(self, path: Path, *, pinned: bool, notes: Sequence[str] = ()) -> dict[str, Any]:
        """The name, version and caveats of a corpus read from ``path``."""
        for folder in (path, *path.parents[:3]):
            if (folder / STAND_IN).is_file():
                how = files.read_manifest(folder / STAND_IN, "turnlab stand-in", 1)["how"]
                warning = (
                    f"This is not {self.title}'s data. It is the synthetic demo corpus in {self.title}'s "
                    f"schema ({how}), so its figures cannot be compared with published ones."
                )
                return {"name": "demo stand-in", "synthetic": True, "notes": (warning, *notes)}
        if pinned or self.revision in path.absolute().parts:  # The hub's cache names folders by revision.
            name = f"{self.repository}@{self.revision[:8]}"
            return {"name": name, "annotation_version": self.revision, "notes": (self.terms, *notes)}
        warning = f"These files are not known to be the pinned release of {self.repository}."
        return {"name": "local copy", "notes": (warning, self.terms, *notes)}

    def _download(self, patterns: Sequence[str]) -> Path:
        import huggingface_hub
        from huggingface_hub import errors

        page = f"https://huggingface.co/datasets/{self.repository}"
        try:
            folder = huggingface_hub.snapshot_download(
                self.repository, repo_type="dataset", revision=self.revision, allow_patterns=list(patterns)
            )
        except errors.GatedRepoError as error:
            raise TurnlabError(
                f"{self.repository} is gated. Accept its terms at {page}, then sign in with "
                "`hf auth login` or set HF_TOKEN."
            ) from error
        except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
            raise TurnlabError(
                f"{self.repository} could not be fetched ({type(error).__name__}): the hub is out of reach "
                f"or refuses this account. Download revision {self.revision} from {page} where you can, and "
                "give the path of that copy. To try things out, give 'demo'."
            ) from error
        return Path(folder)

    def _stand_in(self, convert: Callable[[Corpus, Path], str]) -> Path:
        demo = load("demo")

        def build(folder: Path) -> None:
            how = convert(demo, folder)
            files.write_json(
                folder / STAND_IN, {"format": "turnlab stand-in", "format_version": 1, "how": how}
            )

        return cached_folder(build, self.repository, label_hash(demo))


def cached_folder(build: Callable[[Path], None], *key: object) -> Path:
    """A folder in the cache that ``build`` fills once. It appears only when it is whole."""
    return cache.folder(cache.entry("benchmarks", _CACHE_VERSION, *key), build)


def first_rows(table: pd.DataFrame, limit: int | None, by: str | None = None) -> pd.DataFrame:
    """At most ``limit`` rows, or that many for each value of ``by``."""
    if limit is None:
        return table
    checks.require_count(limit, "limit")
    return table.groupby(by).head(limit) if by else table.head(limit)
