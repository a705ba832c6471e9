"""BERT and RoBERTa as an ONNX graph, built from their safetensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfr_dist.views.graph import RUNTIME, Graph

ROBERTAS = ("roberta", "xlm-roberta", "camembert")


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
    graph = Graph(folder, quantise)
    graph.weights = {_plain(name): values for name, values in graph.weights.items()}
    node, weight = graph.node, graph.weight

    def linear(states: str, name: str) -> str:
        return graph.linear(states, weight(f"{name}.weight"), weight(f"{name}.bias"))

    def normalised(states: str, skipped: str, name: str) -> str:
        scale, shift = weight(f"{name}.LayerNorm.weight"), weight(f"{name}.LayerNorm.bias")
        epsilon = float(config.get("layer_norm_eps", 1e-12))
        return node("LayerNormalization", node("Add", states, skipped), scale, shift, epsilon=epsilon)

    table = weight("embeddings.word_embeddings.weight")
    places = weight("embeddings.position_embeddings.weight")[first_position(config) :]
    places = places + weight("embeddings.token_type_embeddings.weight")[0]
    states = normalised(graph.words(table), node("Gather", places, "position_ids"), "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        parts = [linear(states, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        mixed = node("MultiHeadAttention", *parts, num_heads=config["num_attention_heads"], domain=RUNTIME)
        states = normalised(
            linear(mixed, f"{layer}.attention.output.dense"), states, f"{layer}.attention.output"
        )
        wide = node("Gelu", linear(states, f"{layer}.intermediate.dense"), domain=RUNTIME)
        states = normalised(linear(wide, f"{layer}.output.dense"), states, f"{layer}.output")
    return graph.serialised(states, [1, "tokens", table.shape[1]])


def _plain(name: str) -> str:
    """Some checkpoints hold a whole task's model, or use TensorFlow's words."""
    name = name.removeprefix("bert.").removeprefix("roberta.")
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")
