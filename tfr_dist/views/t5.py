"""An instruction-tuned T5 as an ONNX graph, up to the decoder's state before the first word of its reply."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfr_dist.numerics.arrays import Array
from tfr_dist.views.graph import RUNTIME, Graph


def is_t5(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") == "t5"
        and "T5ForConditionalGeneration" in config.get("architectures", ())
        and config.get("feed_forward_proj") == "gated-gelu"
    )


def build_graph(folder: Path, config: Mapping[str, Any], quantise: bool) -> bytes:
    """Its output is the mean of the encoder's states, and then the decoder's state."""
    graph = Graph(folder, quantise)
    node, weight = graph.node, graph.weight

    def normalised(states: str, name: str) -> str:
        epsilon = float(config.get("layer_norm_epsilon", 1e-6))
        return node(
            "SimplifiedLayerNormalization", states, weight(f"{name}layer_norm.weight"), epsilon=epsilon
        )

    def linear(states: str, name: str) -> str:
        if not quantise:
            return graph.linear(states, weight(f"{name}.weight"))
        # A few tokens have huge values, so one step size for all would round the others to zero.
        largest = node("Max", node("ReduceMax", node("Abs", states), axes=[2]), np.full(1, 1e-20, np.float32))
        return node("Mul", graph.linear(node("Div", states, largest), weight(f"{name}.weight")), largest)

    def attended(own: str, others: str, name: str, *bias: str) -> str:
        parts = linear(own, f"{name}.q"), linear(others, f"{name}.k"), linear(others, f"{name}.v")
        mixed = node(
            "MultiHeadAttention", *parts, *bias, num_heads=config["num_heads"], scale=1.0, domain=RUNTIME
        )
        return linear(mixed, f"{name}.o")

    def fed(states: str, layer: str) -> str:
        own, name = normalised(states, f"{layer}."), f"{layer}.DenseReluDense"
        gate = node("FastGelu", linear(own, f"{name}.wi_0"), domain=RUNTIME)
        return node("Add", states, linear(node("Mul", gate, linear(own, f"{name}.wi_1")), f"{name}.wo"))

    table, farthest = weight("shared.weight"), config.get("relative_attention_max_distance", 128)
    by_distance = _by_distance(
        weight("encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"), farthest
    )
    distances = node("Sub", "position_ids", node("Transpose", "position_ids"))
    clipped = node("Clip", node("Add", distances, np.array(farthest)), np.array(0), np.array(2 * farthest))
    bias = node("Unsqueeze", node("Gather", by_distance, clipped, axis=1), np.array([0]))
    states = graph.words(table)
    for number in range(config["num_layers"]):
        layer = f"encoder.block.{number}.layer"
        own = normalised(states, f"{layer}.0.")
        states = node("Add", states, attended(own, own, f"{layer}.0.SelfAttention", "", "", bias))
        states = fed(states, f"{layer}.1")
    states = normalised(states, "encoder.final_")

    reply = node("Identity", table[None, [config.get("decoder_start_token_id", 0)]])
    for number in range(config.get("num_decoder_layers") or config["num_layers"]):
        layer = f"decoder.block.{number}.layer"
        # A lone token attends wholly to itself.
        own = linear(normalised(reply, f"{layer}.0."), f"{layer}.0.SelfAttention.v")
        reply = node("Add", reply, linear(own, f"{layer}.0.SelfAttention.o"))
        reply = node(
            "Add", reply, attended(normalised(reply, f"{layer}.1."), states, f"{layer}.1.EncDecAttention")
        )
        reply = fed(reply, f"{layer}.2")
    halves = [
        node("ReduceMean", own, axes=[1], keepdims=0) for own in (states, normalised(reply, "decoder.final_"))
    ]
    return graph.serialised(node("Concat", *halves, axis=1), [1, 2 * table.shape[1]])


def _by_distance(buckets: Array, farthest: int) -> Array:
    """Each head's bias, from -farthest to farthest. Long distances share buckets, by their logarithm."""
    side, distances = len(buckets) // 2, np.arange(-farthest, farthest + 1)
    exact, sizes = side // 2, np.abs(distances)
    shared = exact + (side - exact) * np.log(np.maximum(sizes, exact) / exact) / np.log(farthest / exact)
    own = np.where(sizes < exact, sizes, np.minimum((shared + 1e-6).astype(int), side - 1))
    return buckets[own + side * (distances > 0)].T.copy()
