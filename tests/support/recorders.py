"""Audio files as recorders and vendors write them, made with PyAV."""

import io

import av
import numpy as np
import soundfile
import soxr

from turnlab.audio.reader import track_of

RATE = 16_000


def sound_of(call, rate=RATE):
    """A row of a calls table as samples shaped (time, party)."""
    return np.column_stack(
        [track_of(call, who).read(0, call["duration"], rate) for who in ("caller", "agent")]
    )


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, soxr.resample(samples.astype("float32"), RATE, rate), rate, **options)
    return path


class _Pipe(io.BytesIO):
    def seekable(self):
        return False

    seek = tell = None


def encode(path, codec, *streams, rate=RATE, pipe=None, starts=(0, 0), lose=None, options=None):
    """Each of ``streams`` as an audio stream that begins at its ``starts``.

    ``pipe`` names a format to write without going back to the header. Packets in ``lose`` are left out.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    target = _Pipe() if pipe else str(path)
    with av.open(target, "w", format=pipe) as container:
        jobs = []
        for samples, start in zip(streams, starts, strict=False):
            layout = "mono" if samples.ndim == 1 else "stereo"
            resampled = soxr.resample(samples.astype("float32"), RATE, rate).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(resampled, format="flt", layout=layout)
            frame.sample_rate, frame.pts = rate, round(start * rate)
            jobs.append((container.add_stream(codec, rate, options, layout=layout), frame))
        packets = [
            packet for stream, frame in jobs for packet in [*stream.encode(frame), *stream.encode(None)]
        ]
        for packet in sorted(packets, key=lambda packet: packet.pts * packet.time_base):
            if not (lose and lose[0] <= packet.pts * packet.time_base < lose[1]):
                container.mux(packet)
    if pipe:
        path.write_bytes(target.getvalue())
    return path


def piped_mp3(path, samples, rate=44_100):
    """A variable bit rate, and no header that gives the length."""
    variable = {"flags": "+qscale", "global_quality": str(4 * 118), "compression_level": "7"}
    return encode(path, "libmp3lame", samples, rate=rate, pipe="mp3", options=variable)


def declare(path, size):
    """Put another length in a plain WAV file's header."""
    with path.open("r+b") as stream:
        at = stream.read(200).index(b"data") + 4
        for place, value in {4: size + at - 4 if size else 0, at: size}.items():
            stream.seek(place)
            stream.write(value.to_bytes(4, "little"))
    return path


def cut(path, share):
    """Keep the first ``share`` of a file's bytes."""
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    return path
