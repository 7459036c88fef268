"""The reviewer in JupyterLab: the page's own script, with each answer written to a file by the kernel."""

from pathlib import Path
from typing import Any

import traitlets
from IPython.display import display

from turnlab._base import files
from turnlab._base.errors import TurnlabError
from turnlab._base.wording import counted
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.review.answers import Answers, Step
from turnlab.corpus.review.page import TEMPLATES, clips_of
from turnlab.report.kernel_watch import KernelWatch, script

#: A saved notebook keeps a reference to the widget, but not the widget. These rules show a note instead.
_NOTE = """<p class="turnlab-closed">To open the reviewer, run this cell. Your answers so far are kept.</p>
<style>
.jp-OutputArea-child:has(.turnlab-closed):has(+ * .turnlab-reviewer),
.jp-OutputArea-child:has(.turnlab-closed) + .jp-OutputArea-child:not(:has(.turnlab-reviewer)) {
  display: none;
}
</style>"""


class Reviewer(KernelWatch):
    """Goes on with ``answers``, and saves them to ``path`` after every key press."""

    _esm = script(TEMPLATES / "reviewer.js", "reviewer_widget.js")
    _css = (TEMPLATES / "reviewer.css").read_text(encoding="utf-8")
    clips: traitlets.List = traitlets.List().tag(sync=True)
    #: Those that are in the file.
    steps: traitlets.List = traitlets.List().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)

    def __init__(self, corpus: Corpus, answers: Answers, path: Path) -> None:
        status = f"Click here, then press Space. Answers are saved in {path} as you go."
        super().__init__(clips=clips_of(corpus, answers), steps=answers.content()["steps"], status=status)
        self._answers, self._path, self._target = answers, path, path.resolve()

    def show(self) -> None:
        display({"text/html": _NOTE, "text/plain": f"<Reviewer of {self._path}>"}, raw=True)
        display(self)

    def __repr__(self) -> str:
        return "<Reviewer>"  # The default would write every clip into the notebook.

    def receive(self, content: dict[str, Any]) -> None:
        answers = self._answers.model_copy(update={"steps": [Step(**step) for step in content["steps"]]})
        try:
            files.write_json(self._target, answers.content())
        except TurnlabError as error:
            self.status = f"That answer was not saved, and does not count. {error}"
        else:
            self.steps = content["steps"]
            self.status = f"{counted(len(answers.labels), 'answer')} saved in {self._path}."
