"""An export as its files: written to a folder, or packed as a zip."""

import io
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab.runtimes.export.python_file import package_files


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Export:
    """A setting in the form that its runtime takes.

    Attributes:
        name: The name of the file that holds the setting.
        text: That file: a Python module, or for OpenAI and Vapi a JSON document.
        evidence: What was measured.
        usage: The lines that use the file: Python for the agent, or Vapi's command.
        set_up: The shell command that the detector needs first, if any.
        cautions: What the file changes in the agent beside its waits.
        instructions: How to set it up, log its decisions and roll it back.
        own_options: Lines to paste in place of the file, if the runtime's own options can express it.
        own_options_cautions: What those lines change.
        needs_package: Whether the file imports ``turnlab_live``.
        weights: Gives the content of each of the model's files, by name.
    """

    name: str
    text: str
    evidence: dict[str, Any] = field(default_factory=dict)
    usage: str = ""
    set_up: str = ""
    cautions: tuple[Finding, ...] = ()
    instructions: tuple[str, ...] = ()
    own_options: str = ""
    own_options_cautions: tuple[Finding, ...] = ()
    needs_package: bool = False
    weights: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.text

    def files(self) -> dict[str, bytes]:
        """The content of each of its files, by its path in the export's folder."""
        package = package_files() if self.needs_package else {}
        return {
            self.name: self.text.encode(),
            **package,
            **{name: read() for name, read in self.weights.items()},
        }

    def save(self, path: str | Path, *, log: bool = False) -> Path:
        """Write all its files to a folder, which is made if it does not exist.

        Args:
            path: The folder. A path with the extension of ``name`` is taken as a name for that file, and the
                other files go beside it.
            log: Whether to add ``turnlab_live`` where only the decision log needs it.

        Returns:
            The path of the file that holds the setting.

        Raises:
            TurnlabError: A file of the same name has other content, or the model's files cannot be found.
        """
        path = Path(path).expanduser()
        if path.is_dir() or path.suffix.lower() != Path(self.name).suffix:
            if path.is_file():
                raise TurnlabError(
                    f"{path} is a file. Name a folder, or a new {Path(self.name).suffix} file."
                )
            path = path / self.name
        contents = self.files() | (package_files() if log else {})
        targets = {
            path if name == self.name else path.parent / name: content for name, content in contents.items()
        }
        for target, content in targets.items():
            if target.exists() and target.read_bytes() != content:
                raise TurnlabError(
                    f"{target} exists with other content, and may be in use. Name a new folder."
                )
        for target, content in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with files.atomic(target, private=False) as scratch:
                scratch.write_bytes(content)
        return path


def zipped(contents: Mapping[str, bytes]) -> bytes:
    """A zip of these files, with no folder around them. The same files always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16  # An ordinary file that anyone may read.
            # Weights barely shrink, and trying takes seconds.
            method = zipfile.ZIP_STORED if name.endswith(".onnx") else zipfile.ZIP_DEFLATED
            archive.writestr(entry, content, method, compresslevel=1)
    return buffer.getvalue()
