"""Running a compiled network on the CPU."""

import numpy as np

from macn.machine import usable_cores

# The memory of the tiles that run at once grows with their pixels.
_MAX_PX_AT_ONCE = 2 * 1024 * 1024


class OnnxRuntime:
    """ONNX Runtime, in float32 or int8. It folds batch norm and activations into the layers before them."""

    def __init__(self, graph: bytes, tile_px: int, precision: str = "float32") -> None:
        import onnxruntime

        self.description = f"ONNX Runtime on cpu in {precision}"
        # Tiles side by side keep the cores busier than one tile on all of them.
        cores = usable_cores()
        self.calls_at_once = min(cores, max(1, _MAX_PX_AT_ONCE // tile_px**2))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores - self.calls_at_once + 1
        # Idle threads must leave their cores to the slide reader, and plans for one tile size don't serve the next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        """One tile at a time, which fits the processor's cache better than a batch does."""
        return np.concatenate([self._run_tile(*views) for views in zip(detail, context, strict=True)])

    def _run_tile(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        views = {"detail": detail[None], "context": context[None]}
        return self.session.run(None, {used.name: views[used.name] for used in self.session.get_inputs()})[0]
