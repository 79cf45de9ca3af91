"""A network in 8-bit integers, for ONNX Runtime on a CPU."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from macn.inference.torch_runtime import trace
from macn.networks import Model


def quantize(model: Model, pairs: Iterable[np.ndarray]) -> bytes:
    """An ONNX model whose ranges are those that it meets on `pairs`, each uint8 (6, side, side)."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_static

    graph = onnx.load_from_string(trace(model))
    used, nodes = [entry.name for entry in graph.graph.input], list(graph.graph.node)
    views = ({"detail": pair[:3], "context": pair[3:]} for pair in pairs)
    feeds = ({name: view[name].transpose(1, 2, 0)[None] for name in used} for view in views)
    # The logits stay exact, because an outline lies where two of them cross.
    last = max(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    with tempfile.TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)  # It gives advice through the root logger.
        try:
            quantize_static(
                graph,
                Path(folder, "int8.onnx"),
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Concat", "Resize"],
                nodes_to_exclude=[node.name for node in nodes[last:]],
                activation_type=QuantType.QUInt8,
                per_channel=True,
                # With 7-bit weights no sum overflows on a CPU without VNNI, so a check made there holds elsewhere.
                reduce_range=True,
            )
        finally:
            logging.disable(logging.NOTSET)
        return Path(folder, "int8.onnx").read_bytes()
