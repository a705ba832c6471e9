"""An ONNX graph that is built from a model's safetensors, optionally in 8 bits."""

from pathlib import Path
from typing import Any

import numpy as np

from tfr_dist.numerics.arrays import Array

WEIGHTS = "model.safetensors"
RUNTIME = "com.microsoft"  # ONNX Runtime's own fused operators
# With a weight's eighth bit, processors without VNNI overflow their sums.
WEIGHT_LEVELS, TABLE_LEVELS = 63, 127


class Graph:
    """It reads one document, which needs no mask, as `input_ids` and `position_ids`."""

    def __init__(self, folder: Path, quantise: bool) -> None:
        from safetensors.numpy import load_file

        self.weights, self.quantise = load_file(folder / WEIGHTS), quantise
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def weight(self, name: str) -> Array:
        return self.weights[name].astype(np.float32, copy=False)

    def node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        from onnx import helper

        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(helper.make_node(kind, names, [f"value{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def linear(self, states: str, matrix: Array, bias: Array | None = None) -> str:
        """`matrix` has a row for each output."""
        if not self.quantise:
            product = self.node("MatMul", states, matrix.T)
            return product if bias is None else self.node("Add", product, bias)
        steps, scales = rounded(matrix, WEIGHT_LEVELS)
        added = () if bias is None else ("", bias)
        return self.node("DynamicQuantizeMatMul", states, steps.T, scales.ravel(), *added, domain=RUNTIME)

    def words(self, table: Array) -> str:
        from onnx import TensorProto

        if not self.quantise:
            return self.node("Gather", table, "input_ids")
        steps, scales = (self.node("Gather", part, "input_ids") for part in rounded(table, TABLE_LEVELS))
        return self.node("Mul", self.node("Cast", steps, to=TensorProto.FLOAT), scales)

    def serialised(self, output: str, shape: list[int | str]) -> bytes:
        from onnx import TensorProto, helper

        port = helper.make_tensor_value_info
        inputs = [port(name, TensorProto.INT64, [1, "tokens"]) for name in ("input_ids", "position_ids")]
        outputs = [port(output, TensorProto.FLOAT, shape)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
        return helper.make_model(graph, ir_version=8, opset_imports=versions).SerializeToString()

    def _constant(self, values: Array) -> str:
        from onnx import numpy_helper

        self._constants.append(numpy_helper.from_array(values, f"constant{len(self._constants)}"))
        return self._constants[-1].name


def rounded(matrix: Array, levels: int) -> tuple[Array, Array]:
    """Whole steps, and each row's step size. Done here, it is the same with every version of the runtime."""
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-30) / np.float32(levels)
    steps = matrix / scales
    return np.rint(steps, out=steps).astype(np.int8), scales
