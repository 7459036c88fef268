"""The torch model: one GRU reads the latest words, and another runs on from there through the pause."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from turnlab.detectors.trainer.crossfit import Examples, Weights
from turnlab.fitting.features import Batch, knots_of, ranks

_VOCABULARY, _EMBEDDING, _WIDTH, _CLOCK_WIDTH = 3000, 24, 48, 24
_MOST_EPOCHS, _PATIENCE, _LEAST_GAIN = 40, 2, 1e-3

Inputs = list[torch.Tensor]


class Network(nn.Module):
    def __init__(self, words: int, numbers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words + 2, _EMBEDDING)  # After padding and the unknown word.
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.reader = nn.GRU(_EMBEDDING + 3, _WIDTH, batch_first=True)
        self.summary = nn.Sequential(
            nn.Linear(_WIDTH + _EMBEDDING + numbers, 2 * _WIDTH),
            nn.GELU(),
            nn.Dropout(0.2),
            nn.Linear(2 * _WIDTH, _CLOCK_WIDTH + 1),
        )
        self.clock = nn.GRU(2, _CLOCK_WIDTH, batch_first=True)
        self.verdict = nn.Linear(_CLOCK_WIDTH, 1)
        self.dropout = nn.Dropout(0.25)

    def forward(
        self, tokens: torch.Tensor, timings: torch.Tensor, numbers: torch.Tensor, times: torch.Tensor
    ) -> torch.Tensor:
        """Log-odds of an end at each time. Both GRUs run forwards only."""
        words = self.dropout(self.embedding(tokens))
        _, read = self.reader(torch.cat([words, timings], dim=2))
        summary = self.summary(torch.cat([read[0], words[:, -1], numbers], dim=1))
        ticks = torch.stack([times, times.log()], dim=1).expand(len(tokens), -1, -1)
        states, _ = self.clock(ticks, summary[None, :, 1:].contiguous())
        return summary[:, :1] + 3 * self.verdict(states)[..., 0]


def train(examples: Examples, inner: Sequence[np.ndarray], seed: int) -> tuple[Weights, np.ndarray]:
    """A network without each ``inner`` fold, which says when to stop. Their outputs are averaged."""
    seen, times = np.unique(examples.features.tokens[examples.features.tokens > 0], return_counts=True)
    common = np.argsort(-times, kind="stable")[: min(_VOCABULARY, (times > 3).sum())]
    weights = {"knots": knots_of(examples.features.numbers, 11), "words": np.sort(seen[common])}
    inputs = _inputs(weights, examples.features)
    unseen = np.zeros((*examples.running.shape, 1))
    for number, out in enumerate(inner):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed + number)
            network = _descend(Network(len(common), inputs[2].shape[1]), inputs, examples, out)
        unseen[out, :, 0] = _predict(network, [part[out] for part in inputs], examples.times)
        weights |= {f"{number}.{name}": value.numpy() for name, value in network.state_dict().items()}
    return weights, unseen


def _descend(network: Network, inputs: Inputs, examples: Examples, out: np.ndarray) -> Network:
    running, times = torch.from_numpy(examples.running), torch.tensor(examples.times, dtype=torch.float32)
    label = torch.from_numpy(examples.positive).float()[:, None].expand_as(running)
    # Late in a pause nearly all that is left are ends, and little is learnt from them.
    weight = running / times.clamp(min=0.5)
    rows, checked = torch.from_numpy(np.flatnonzero(~out)), [part[out] for part in inputs]
    optimiser = torch.optim.AdamW(network.parameters(), lr=4e-3, weight_decay=0.05)
    # The running mean of the weights is what is checked and kept.
    mean = torch.optim.swa_utils.AveragedModel(
        network, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.98 if len(rows) > 4000 else 0.8)
    )
    loss = nn.functional.binary_cross_entropy_with_logits
    least, best, best_epoch = np.inf, network, 0
    for epoch in range(_MOST_EPOCHS):
        for batch in rows[torch.randperm(len(rows))].split(128 if len(rows) > 4000 else 64):
            optimiser.zero_grad()
            loss(network(*(part[batch] for part in inputs), times), label[batch], weight[batch]).backward()
            optimiser.step()
            mean.update_parameters(network)
        logits = torch.from_numpy(_predict(mean.module, checked, examples.times))
        if (found := float(loss(logits, label[out], weight[out]))) < least - _LEAST_GAIN:
            least, best, best_epoch = found, copy.deepcopy(mean.module), epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return best


def outputs(weights: Weights, features: Batch, times: np.ndarray) -> np.ndarray:
    """Log-odds, shaped (rows, times, 1)."""
    inputs, found = _inputs(weights, features), []
    with torch.random.fork_rng(devices=[]):
        network = Network(len(weights["words"]), inputs[2].shape[1])
    for member in sorted({name.split(".")[0] for name in weights if "." in name}):
        network.load_state_dict({n: torch.tensor(weights[f"{member}.{n}"]) for n in network.state_dict()})
        found.append(_predict(network, inputs, times))
    return np.mean(found, axis=0, dtype=float)[..., None]


def _predict(network: Network, inputs: Inputs, times: np.ndarray) -> np.ndarray:
    clock = torch.tensor(times, dtype=torch.float32)
    with torch.no_grad():
        pieces = zip(*(part.split(2048) for part in inputs), strict=True)
        return torch.cat([network.eval()(*piece, clock) for piece in pieces]).numpy()


def _inputs(weights: Weights, features: Batch) -> Inputs:
    known = np.isin(features.tokens, weights["words"])
    tokens = np.where(known, np.searchsorted(weights["words"], features.tokens) + 2, features.tokens > 0)
    placed = ranks(features.numbers, weights["knots"])
    numbers = np.hstack([np.nan_to_num(placed), np.isnan(placed)]).astype(np.float32)
    return [torch.from_numpy(part) for part in (tokens, features.timings, numbers)]
