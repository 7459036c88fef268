"""A tuned model that needs no training."""

import numpy as np

from turnlab.detectors.trainer.fingerprints import WHOLE, FoldIndex
from turnlab.detectors.trainer.storage import TUNED, Stored
from turnlab.detectors.tuned.encoder import Encoder
from turnlab.detectors.tuned.model import TunedModel


def random_model(spread=0.01):
    encoder, head = Encoder(), np.random.default_rng(0).normal(0, spread, 1537)
    model = {"name": "tuned", "kind": TUNED, "seconds": encoder.seconds, "tail": 0.2}
    training = {"callers": 50, "holds": 100, "ends": 100}
    return TunedModel(encoder, Stored.of(model, training, {WHOLE: {"head": head}}, FoldIndex.of([])))
