"""One call of a user's folder, before its speech is known: its tracks and its label files."""

from dataclasses import dataclass, field
from pathlib import Path

from turnlab._base.errors import TurnlabError
from turnlab.audio import recording
from turnlab.audio.reader import Track
from turnlab.formats.callers import fold

LARGEST_AUDIO = 20_000_000_000
RATES = (8_000, 192_000)
_CHANNELS = {"0": 0, "left": 0, "1": 1, "right": 1}


@dataclass
class Call:
    """``audio`` is the caller's track and then the agent's, or one mono mix, or empty.

    ``labels`` gives for each file the party whom it is about, or None if it is about both.
    ``duration`` is 0 until ``measure`` has read the audio.
    """

    name: str
    audio: list[Track] = field(default_factory=list)
    labels: dict[Path, str | None] = field(default_factory=dict)
    duration: float = 0.0
    sample_rate: int | None = None
    codec: str | None = None
    #: The folder in which the call's files lie, as it was reached from the source.
    folder: Path = Path()
    #: The call's audio files that are not used: a mix beside its tracks, or the same in another format.
    spares: list[Path] = field(default_factory=list)
    #: Files that are named after the call and are no label files. One may be a plain transcript or a log.
    documents: list[Path] = field(default_factory=list)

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
