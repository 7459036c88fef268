"""Plain transcripts on real stereo calls. More folders of calls may be named as arguments.

Each call's transcript is laid over its own sound and over the next call's, with its times and without them.
That shows how often the check of fit refuses a right transcript or passes a wrong one.
"""

import math
import sys
from collections import Counter
from pathlib import Path

import turnlab as tl
from tests.support.paths import SHARED
from turnlab.corpus.readers.label_files import Span
from turnlab.corpus.readers.line_placing import WORST_MISFIT, lay_over
from turnlab.corpus.readers.survey import survey
from turnlab.formats import turn_texts


def transcribed_calls(folder):
    """The speech and the timed lines of each call that has a plain transcript."""
    segments = tl.load(folder).segments
    for call in survey(folder).calls:
        own = segments.loc[segments.call_id == call.name, ["speaker", "start", "end"]]
        texts = (turn_texts.read(path) for path in call.texts if path.suffix == ".txt")
        if (text := next(filter(None, texts), None)) and len(own):
            yield [Span(*row) for row in own.itertuples(index=False)], text.lines


def main():
    folders = [SHARED / "data" / "bot-calls" / name for name in ("quick-bot", "slow-bot")]
    counts = Counter()
    for folder in [*folders, *map(Path, sys.argv[1:])]:
        calls = list(transcribed_calls(folder))
        for (speech, lines), (other, _) in zip(calls, calls[1:] + calls[:1], strict=True):
            untimed = [line._replace(time=math.nan) for line in lines]
            for kind, text in (("with times", lines), ("without times", untimed)):
                counts[f"own call, {kind}"] += lay_over(text, speech).misfit <= WORST_MISFIT
                counts[f"another call, {kind}"] += lay_over(text, other).misfit <= WORST_MISFIT
            by_time, by_order = (set(lay_over(text, speech).utterances) for text in (lines, untimed))
            starts = [
                {(span.speaker, span.start, span.text) for span in each} for each in (by_time, by_order)
            ]
            counts.update(calls=1, lines=len(starts[0]), alike=len(starts[0] & starts[1]))
    for name in sorted(name for name in counts if "," in name):
        print(f"Accepted on {name}: {counts[name]} of {counts['calls']} transcripts")
    print(
        f"Without times, {counts['alike']} of {counts['lines']} lines start on the same sound as with them."
    )


if __name__ == "__main__":
    main()
