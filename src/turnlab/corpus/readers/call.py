"""One call of a user's folder, before its speech is known: its tracks and its other files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from turnlab._base.errors import TurnlabError
from turnlab.audio import recording
from turnlab.audio.reader import Track
from turnlab.formats.callers import fold

LARGEST_AUDIO = 20_000_000_000
RATES = (8_000, 192_000)
_CHANNELS = {"0": 0, "left": 0, "1": 1, "right": 1}

# The roles of a file. All but the last two are used.
RECORDING, CALLER_TRACK, AGENT_TRACK = "recording", "caller's track", "agent's track"
TRANSCRIPT, LABELS, LOG, CALLS_TABLE = "transcript", "labels", "log", "calls table"
TRANSCRIPT_AND_LOG = "transcript and log"
SPARE, UNUSED = "spare", "not used"


class Use(NamedTuple):
    """What became of a file, and why."""

    role: str
    reason: str


VOICEMAIL = Use(UNUSED, "its call reached voicemail")


class Text(NamedTuple):
    """How a file that may be a transcript, labels or a log came to a call. Its content says which it is."""

    reason: str
    #: Set if the file is about one party.
    party: str | None = None
    #: It has the call's very name, or the calls table lists it.
    exact: bool = True
    #: Its name has a number that the call's lacks.
    other_number: bool = False
    #: ``TRANSCRIPT`` and ``LOG``, as far as the calls table lists it as one.
    listed_as: tuple[str, ...] = ()


@dataclass
class Call:
    """``audio`` is the caller's track and then the agent's, or one mono mix, or empty.

    ``duration`` is 0 until ``measure`` has read the audio.
    """

    name: str
    audio: list[Track] = field(default_factory=list)
    texts: dict[Path, Text] = field(default_factory=dict)
    duration: float = 0.0
    sample_rate: int | None = None
    codec: str | None = None
    #: The folder in which the call's files lie, as it was reached from the source.
    folder: Path = Path()
    #: What became of each of its files. Those of ``texts`` are added as they are read.
    uses: dict[Path, Use] = field(default_factory=dict)
    #: Its ``call_id`` in a calls table that lists its audio.
    listed_id: str | None = None
    #: ``TRANSCRIPT`` and ``LOG``, as far as the calls table says which files those are.
    settled: set[str] = field(default_factory=set)
    #: Whether its speech and its texts were read.
    was_read: bool = False
    #: Why it cannot be loaded.
    error: TurnlabError | None = None

    def measure(self) -> None:
        """Set ``duration`` from what the files hold, which may take decoding them."""
        ends = [track.offset + recording.measure(track.path).seconds for track in self.audio]
        self.duration = max(ends, default=0.0)


def channel_of(caller: object) -> int | None:
    """The channel that ``caller`` names, or None if it is a speaker's name or absent."""
    return _CHANNELS.get(fold(caller))


def open_call(path: Path, name: str) -> Call:
    """One recording as a call, with a track for each channel and its true length.

    Raises:
        TurnlabError: If the file is not audio, holds no sound, or is past a limit.
    """
    call = from_header(path, name)
    call.measure()
    return call


def from_header(path: Path, name: str) -> Call:
    """As ``open_call``, but without the length, which can take long to find."""
    if path.exists() and path.stat().st_size > LARGEST_AUDIO:
        raise TurnlabError(f"{path} is past the limit of {LARGEST_AUDIO / 1e9:g} GB for a recording.")
    header = recording.read_header(path)
    rate, channels = header.sample_rate, header.channels
    if not RATES[0] <= rate <= RATES[1]:
        raise TurnlabError(f"{path} is sampled at {rate:,} Hz, outside {RATES[0]:,} to {RATES[1]:,} Hz.")
    if channels > 2:
        raise TurnlabError(f"{path} has {channels} channels. Export the caller's and the agent's alone.")
    tracks = [Track(path.resolve(), channel) for channel in range(channels)]
    return Call(name, tracks, sample_rate=rate, codec=header.codec, folder=path.parent)
