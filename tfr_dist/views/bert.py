"""BERT and RoBERTa as an ONNX graph, built from their safetensors. One document needs no mask."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfr_dist.numerics.arrays import Array

WEIGHTS = "model.safetensors"
ROBERTAS = ("roberta", "xlm-roberta", "camembert")
RUNTIME = "com.microsoft"  # ONNX Runtime's own fused operators
# With a weight's eighth bit, processors without VNNI overflow their sums.
WEIGHT_LEVELS, TABLE_LEVELS = 63, 127


def is_bert(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") in ("bert", *ROBERTAS)
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and not config.get("auto_map")  # its own code
    )


def first_position(config: Mapping[str, Any]) -> int:
    return 2 if config.get("model_type") in (*ROBERTAS, "mpnet") else 0


def build_graph(folder: Path, config: Mapping[str, Any], quantise: bool) -> bytes:
    from onnx import TensorProto, helper, numpy_helper
    from safetensors.numpy import load_file

    weights = {_plain(name): values for name, values in load_file(folder / WEIGHTS).items()}
    nodes: list[Any] = []
    constants: list[Any] = []

    def weight(name: str) -> Array:
        return weights[name].astype(np.float32, copy=False)

    def constant(values: Array) -> str:
        constants.append(numpy_helper.from_array(values, f"constant{len(constants)}"))
        return constants[-1].name

    def node(kind: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else constant(value) for value in inputs]
        nodes.append(helper.make_node(kind, names, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def linear(states: str, name: str) -> str:
        matrix, bias = weight(f"{name}.weight"), weight(f"{name}.bias")
        if not quantise:
            return node("Add", node("MatMul", states, matrix.T), bias)
        steps, scales = _rounded(matrix, WEIGHT_LEVELS)
        return node("DynamicQuantizeMatMul", states, steps.T, scales.ravel(), "", bias, domain=RUNTIME)

    def normalised(states: str, skipped: str, name: str) -> str:
        scale, shift = weight(f"{name}.LayerNorm.weight"), weight(f"{name}.LayerNorm.bias")
        epsilon = float(config.get("layer_norm_eps", 1e-12))
        return node("LayerNormalization", node("Add", states, skipped), scale, shift, epsilon=epsilon)

    table = weight("embeddings.word_embeddings.weight")
    if quantise:
        steps, scales = (node("Gather", part, "input_ids") for part in _rounded(table, TABLE_LEVELS))
        words = node("Mul", node("Cast", steps, to=TensorProto.FLOAT), scales)
    else:
        words = node("Gather", table, "input_ids")
    places = weight("embeddings.position_embeddings.weight")[first_position(config) :]
    places = places + weight("embeddings.token_type_embeddings.weight")[0]
    states = normalised(words, node("Gather", places, "position_ids"), "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        parts = [linear(states, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        mixed = node("MultiHeadAttention", *parts, num_heads=config["num_attention_heads"], domain=RUNTIME)
        states = normalised(
            linear(mixed, f"{layer}.attention.output.dense"), states, f"{layer}.attention.output"
        )
        wide = node("Gelu", linear(states, f"{layer}.intermediate.dense"), domain=RUNTIME)
        states = normalised(linear(wide, f"{layer}.output.dense"), states, f"{layer}.output")
    port = helper.make_tensor_value_info
    inputs = [port(name, TensorProto.INT64, [1, "tokens"]) for name in ("input_ids", "position_ids")]
    output = port(states, TensorProto.FLOAT, [1, "tokens", table.shape[1]])
    graph = helper.make_graph(nodes, "bert", inputs, [output], constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
    return helper.make_model(graph, ir_version=8, opset_imports=versions).SerializeToString()


def _plain(name: str) -> str:
    """Some checkpoints hold a whole task's model, or use TensorFlow's words."""
    name = name.removeprefix("bert.").removeprefix("roberta.")
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _rounded(matrix: Array, levels: int) -> tuple[Array, Array]:
    """Whole steps, and each row's step size. Done here, it is the same with every version of the runtime."""
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-30) / np.float32(levels)
    steps = matrix / scales
    return np.rint(steps, out=steps).astype(np.int8), scales
