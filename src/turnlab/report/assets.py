"""The style sheet and the script that outputs rely on. report.html holds each once."""

from pathlib import Path

_FOLDER = Path(__file__).parent / "static"
STYLE = (_FOLDER / "outputs.css").read_text(encoding="utf-8")
SCRIPT = (_FOLDER / "outputs.js").read_text(encoding="utf-8")
