"""A timeline as two channels of audio, and as an Ogg Opus file."""

from pathlib import Path

import av
import numpy as np

from tools.demo import sounds
from tools.demo.speech import MS, RATE, gain
from tools.demo.timeline import Timeline
from turnlab._base import files

CHANNELS = {"caller": 0, "agent": 1}
#: Bits a second for both channels at most. The agent's silences cost almost none.
BIT_RATE = 40_000


def mix(timeline: Timeline) -> np.ndarray:
    """Samples shaped (time, channel)."""
    plan = timeline.plan
    audio = np.zeros((timeline.duration * MS, len(CHANNELS)))
    noise = sounds.room_noise(len(audio), np.random.default_rng([plan.render_seed, 1]))
    audio[:, CHANNELS["caller"]] = gain(plan.noise_floor) * noise
    for sound in timeline.sounds:
        span = slice(sound.start * MS, sound.end * MS)
        audio[span, CHANNELS[sound.channel]] += gain(sound.level) * sound.clip.samples
    return np.clip(audio, -1, 1)


def write_opus(path: Path, audio: np.ndarray) -> None:
    """Code each channel as a stream of its own (mapping family 255).

    libsndfile reads such a file but writes only joint stereo, which at this rate mutes the caller's
    channel under the agent's speech and swallows the start of each overlap.
    """
    interleaved = audio.astype(np.float32).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout="stereo")
    frame.sample_rate, frame.pts = RATE, 0
    repeatable = {"fflags": "+bitexact"}
    with files.atomic(path) as scratch, av.open(str(scratch), "w", "ogg", repeatable) as container:
        stream = container.add_stream("libopus", RATE, {"mapping_family": "255"}, layout="stereo")
        stream.bit_rate = BIT_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
