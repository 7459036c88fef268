"""Piper's voices as a repeatable synthesiser with word times."""

import difflib
import functools
import json
from collections.abc import Sequence
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from tools.demo.speech import RATE
from turnlab._base import cache, files
from turnlab._base.errors import TurnlabError

REPOSITORY = "rhasspy/piper-voices"
#: espeak-ng would spell these out letter by letter.
RESPELLED = {"Mm-hm": "Um-hum", "mm-hm": "um-hum"}
#: Random numbers handed to a model: 192 a frame, so enough for a sentence of half a minute.
NOISE_SIZE = 500_000
_BETWEEN_WORDS = " ,.;:?!"


def synthesise(voice: str, words: Sequence[str], pace: float) -> tuple[np.ndarray, np.ndarray]:
    """A ``speech.Synthesiser``. The same request always sounds the same, and is cached on disk."""
    version = _require("piper-tts")

    def write(path: Path) -> None:
        samples, spans = _run(voice, words, pace)
        with files.atomic(path) as scratch, scratch.open("wb") as stream:
            np.savez(stream, samples=samples, spans=spans)

    path = cache.entry("demo-speech", voice, list(words), pace, version).with_suffix(".npz")
    cache.file(path, write)
    with np.load(path) as stored:
        return stored["samples"], stored["spans"]


def word_ranges(sentence: str, alone: Sequence[str]) -> list[tuple[int, int]]:
    """Where each word lies in the phonemes of its sentence, given the phonemes of each word alone.

    Counting spaces would not do, because espeak-ng runs some words together.

    >>> word_ranges("ɪnðə ʃɒp, naʊ.", ["ɪn", "ðiː", "ʃɒp", "naʊ"])
    [(0, 2), (2, 4), (5, 8), (10, 13)]
    """
    joined = " ".join(alone)
    place = np.zeros(len(joined), dtype=int)
    for _, a0, a1, b0, b1 in difflib.SequenceMatcher(None, joined, sentence, autojunk=False).get_opcodes():
        place[a0:a1] = np.minimum(b0 + np.arange(a1 - a0), b1)
    spaces = np.cumsum([len(word) + 1 for word in alone[:-1]], dtype=int) - 1
    cuts = [0, *place[spaces].tolist(), len(sentence)]
    ranges = []
    for start, stop in pairwise(cuts):
        start = stop - len(sentence[start:stop].lstrip(_BETWEEN_WORDS))
        ranges.append((start, start + len(sentence[start:stop].rstrip(_BETWEEN_WORDS))))
    return ranges


def _require(package: str) -> str:
    """The installed version of a package that the voices need."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise TurnlabError(
            f"Rendering the demo corpus needs {package}. turnlab does not install Piper, which is GPL. "
            "Run: pip install 'piper-tts>=1.8'"
        ) from None


def _run(voice: str, words: Sequence[str], pace: float) -> tuple[np.ndarray, np.ndarray]:
    model, noise_inputs = _load(voice)
    config = model.config

    def phonemes(text: str) -> str:
        for written, spoken in RESPELLED.items():
            text = text.replace(written, spoken)
        found = " ".join("".join(part) for part in model.phonemize(text))
        return "".join(symbol for symbol in found if symbol in config.phoneme_id_map)

    sentence = phonemes(" ".join(words))
    ids = model.phonemes_to_ids(list(sentence))
    rng = np.random.default_rng(int(files.hash_values(voice, list(words), pace), 16))
    scales = [config.noise_scale, config.length_scale / pace, config.noise_w_scale]
    inputs = {
        "input": np.array([ids], dtype=np.int64),
        "input_lengths": np.array([len(ids)], dtype=np.int64),
        "scales": np.array(scales, dtype=np.float32),
        **{name: rng.standard_normal(NOISE_SIZE, dtype=np.float32) for name in noise_inputs},
    }
    audio, frames = model.session.run(None, inputs)
    # The ids are a start symbol and then each phoneme, all followed by a pad, and an end symbol.
    starts = np.cumsum(frames.ravel())[1::2] * config.hop_length * RATE / config.sample_rate
    ranges = word_ranges(sentence, [phonemes(word).strip() for word in words])
    return soxr.resample(audio.ravel(), config.sample_rate, RATE), starts[np.array(ranges)].astype(int)


@functools.cache
def _load(voice: str) -> tuple[Any, list[str]]:
    """The voice on one thread, with phoneme lengths as an output and its random numbers as inputs."""
    _require("onnx")
    import onnx
    import onnxruntime
    import piper
    from huggingface_hub import hf_hub_download
    from piper.patch_voice_with_alignment import add_alignment_output

    locale, name, quality = voice.split("-")
    remote = f"{locale.partition('_')[0]}/{locale}/{name}/{quality}/{voice}.onnx"
    try:
        weights, settings = (hf_hub_download(REPOSITORY, file) for file in (remote, f"{remote}.json"))
    except OSError as error:
        raise TurnlabError(f"The voice {voice} cannot be fetched from {REPOSITORY}: {error}") from error
    network = onnx.load(weights)
    add_alignment_output(network)
    noise_inputs = _take_noise_as_input(network.graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network.SerializeToString(), options)
    config = piper.PiperConfig.from_dict(json.loads(Path(settings).read_bytes()))
    return piper.PiperVoice(session=session, config=config), noise_inputs


def _take_noise_as_input(graph: Any) -> list[str]:
    """Replace each random node by a slice of a new input, and name those inputs.

    Seeding onnxruntime is not enough: a sentence would depend on those before it, and so on the cache.
    """
    from onnx import TensorProto, helper

    nodes: list[Any] = []
    names: list[str] = []
    for node in graph.node:
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        name = f"noise{len(names)}"
        names.append(name)
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [NOISE_SIZE]))
        graph.initializer.append(helper.make_tensor(f"{name}/zero", TensorProto.INT64, [1], [0]))
        nodes += [
            helper.make_node("Shape", [node.input[0]], [f"{name}/shape"]),
            helper.make_node("ReduceProd", [f"{name}/shape"], [f"{name}/size"]),
            helper.make_node("Slice", [name, f"{name}/zero", f"{name}/size"], [f"{name}/used"]),
            helper.make_node("Reshape", [f"{name}/used", f"{name}/shape"], [node.output[0]]),
        ]
    del graph.node[:]
    graph.node.extend(nodes)
    return names
