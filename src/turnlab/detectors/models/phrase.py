"""A phrase endpointer in the style of a speech recogniser's: rules on the last words, and no model."""

from turnlab.detectors.protocol import Facts, Heard

UNFINISHED, DICTATING, FINISHED = 0.1, 0.5, 0.9

_HESITATIONS = "uh um er erm eh ah hmm well like"
_JOINING = "and or but so because cause if when while although unless whether which than as plus"
_LEADING = (
    "a an the my your our their his its some any every of to for with from at by in into about between "
    "i we they he she i'm i'd i'll i've we're we've we'll they're it's that's there's you're "
    "is was are were am has had would could should gonna wanna very"
)
_DANGLING = frozenset(f"{_HESITATIONS} {_JOINING} {_LEADING}".split())
_STALLING = (
    *("let me check", "let me see", "let me think", "let me look", "let's see", "hold on", "hang on"),
    *("one moment", "a moment", "one second", "a second", "a sec", "i mean", "you know", "i think"),
)
_DIGITS = "zero oh one two three four five six seven eight nine"
_SPELLING = frozenset(f"{_DIGITS} double dot dash underscore".split())


class Phrase:
    """0.1 after a word that promises more, 0.5 after a digit or a letter, and 0.9 otherwise.

    A policy's delay is the recogniser's silence setting. It abstains while the turn has no words.
    """

    needs_words = True
    answer_seconds = 0.0
    facts = Facts(
        name="phrase",
        channels="none",
        signals={"end_of_turn": "derived"},
        languages="English",
        licence="no weights",
        thread_safe=True,
    )

    def query(self, heard: Heard) -> float | None:
        words = heard.turn_words()
        if not words:
            return None
        last, ending = words[-1], " " + " ".join(words[-3:])
        if last in _DANGLING or last.endswith("-") or any(ending.endswith(f" {one}") for one in _STALLING):
            return UNFINISHED
        return DICTATING if last in _SPELLING or last.isdigit() or len(last) == 1 else FINISHED
