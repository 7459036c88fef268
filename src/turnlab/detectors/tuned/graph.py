"""Whisper-tiny's encoder as an ONNX graph, made from the published weights.

It takes some seconds of log-mel features and gives 1,536 numbers: the third layer's output and the normed
fourth's, each averaged over the last 40 frames and over the last 15.
"""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from onnx import NodeProto, TensorProto, helper, numpy_helper

FRAMES_A_SECOND, WIDTH, HEADS = 50, 384, 6
LONG_SPAN, SHORT_SPAN = 40, 15
_PREFIX = "model.encoder."


def build(checkpoint: Path, seconds: int) -> bytes:
    """The serialised graph, from the ``model.safetensors`` of openai/whisper-tiny."""
    length = seconds * FRAMES_A_SECOND
    with safetensors.safe_open(checkpoint, "numpy") as stored:
        names = [name for name in stored.keys() if name.startswith(_PREFIX)]  # noqa: SIM118 (not a dict)
        graph = _Graph({name.removeprefix(_PREFIX): stored.get_tensor(name) for name in names}, length)

    frames = graph.convolve(graph.convolve("input_features", "conv1", stride=1), "conv2", stride=2)
    frames = graph.node("Transpose", graph.node("Squeeze", frames, graph.integers(0)), perm=[1, 0])
    frames = graph.node("Add", frames, graph.weight(graph.weights["embed_positions.weight"][:length]))
    for layer in range(3):
        frames = graph.layer(frames, f"layers.{layer}", length)
    # Nothing reads the last layer's earlier frames, and leaving them out saves a fifth of the time.
    final = graph.norm(graph.layer(frames, "layers.3", LONG_SPAN), "layer_norm")
    means = [
        graph.node("ReduceMean", graph.last(output, span), axes=[0], keepdims=0)
        for output in (frames, final)
        for span in (LONG_SPAN, SHORT_SPAN)
    ]
    graph.nodes.append(helper.make_node("Concat", means, ["encoding"], axis=0))

    features = helper.make_tensor_value_info("input_features", TensorProto.FLOAT, [1, 80, 2 * length])
    encoding = helper.make_tensor_value_info("encoding", TensorProto.FLOAT, [len(means) * WIDTH])
    whole = helper.make_graph(graph.nodes, "whisper-tiny encoder", [features], [encoding], graph.constants)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, weights: dict[str, np.ndarray], length: int) -> None:
        self.weights, self.length = weights, length
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def number(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))

    def weight(self, array: np.ndarray) -> str:
        """Whisper was published in half precision, so that halves the file and loses nothing."""
        return self.node("Cast", self.constant(array.astype(np.float16)), to=TensorProto.FLOAT)

    def weight_and_bias(self, name: str) -> list[str]:
        return [self.weight(self.weights[f"{name}.{part}"]) for part in ("weight", "bias")]

    def last(self, frames: str, count: int) -> str:
        return self.node("Slice", frames, self.integers(-count), self.integers(self.length), self.integers(0))

    def gelu(self, values: str) -> str:
        erf = self.node("Erf", self.node("Div", values, self.number(np.sqrt(2))))
        doubled = self.node("Mul", values, self.node("Add", erf, self.number(1)))
        return self.node("Mul", doubled, self.number(0.5))

    def convolve(self, values: str, name: str, stride: int) -> str:
        weights = self.weight_and_bias(name)
        return self.gelu(self.node("Conv", values, *weights, pads=[1, 1], strides=[stride]))

    def norm(self, frames: str, name: str) -> str:
        return self.node("LayerNormalization", frames, *self.weight_and_bias(name))

    def linear(self, frames: str, name: str) -> str:
        product = self.node("MatMul", frames, self.weight(self.weights[f"{name}.weight"].T))
        if f"{name}.bias" not in self.weights:
            return product
        return self.node("Add", product, self.weight(self.weights[f"{name}.bias"]))

    def by_head(self, frames: str, name: str, order: list[int]) -> str:
        split = self.node("Reshape", self.linear(frames, name), self.integers(-1, HEADS, WIDTH // HEADS))
        return self.node("Transpose", split, perm=order)

    def layer(self, frames: str, name: str, count: int) -> str:
        """A transformer layer's output for the last ``count`` frames, which attend to all."""
        normed = self.norm(frames, f"{name}.self_attn_layer_norm")
        queries = self.by_head(self.last(normed, count), f"{name}.self_attn.q_proj", [1, 0, 2])
        keys = self.by_head(normed, f"{name}.self_attn.k_proj", [1, 2, 0])
        values = self.by_head(normed, f"{name}.self_attn.v_proj", [1, 0, 2])
        scaled = self.node("Mul", queries, self.number((WIDTH // HEADS) ** -0.5))
        attention = self.node("Softmax", self.node("MatMul", scaled, keys), axis=-1)
        mixed = self.node("Transpose", self.node("MatMul", attention, values), perm=[1, 0, 2])
        joined = self.node("Reshape", mixed, self.integers(-1, WIDTH))
        frames = self.node("Add", self.last(frames, count), self.linear(joined, f"{name}.self_attn.out_proj"))
        hidden = self.gelu(self.linear(self.norm(frames, f"{name}.final_layer_norm"), f"{name}.fc1"))
        return self.node("Add", frames, self.linear(hidden, f"{name}.fc2"))
