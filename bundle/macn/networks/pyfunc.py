"""The loader of an exported MLflow model."""

from dataclasses import dataclass

import numpy as np
import torch

from macn.networks import Model, class_logits, load_model


@dataclass(frozen=True)
class _Predictor:
    model: Model

    def predict(self, pairs: np.ndarray, params: None = None) -> np.ndarray:
        """From (batch, 6, height, width) values of 0 to 255, to each class's probabilities."""
        with torch.no_grad():
            return class_logits(self.model.network(torch.tensor(pairs))).sigmoid().numpy()


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(load_model(path))
