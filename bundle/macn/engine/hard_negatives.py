"""Going back to the places that the network took for ducts."""

from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch.nn import functional

from macn.data.sampling import Place
from macn.engine.stages import DETAIL
from macn.networks import FrozenMACN, Model, class_logits

_REMEMBERED = 200
_SPOT_PX = 12
_MIN_ERROR = 0.3


class HardNegatives:
    """Look-alikes are too rare in plain tissue to be learned from chance visits. Finding them costs no extra pass.

    Args:
        share: of the pairs that are taken at one of the latest false alarms. A frozen encoder learns from a fixed
            set of pairs, and has none.
    """

    def __init__(self, model: Model, share: float = 0.0) -> None:
        self.share = 0 if isinstance(model.network, FrozenMACN) else share
        self.plane = model.classes.index(model.main_class)
        self.places: list[Place] = []

    def attach(self, trainer: Engine) -> None:
        if self.share:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._note)

    def draw(self, rng: np.random.Generator) -> Place | None:
        return self.places[rng.integers(len(self.places))] if self.places and rng.random() < self.share else None

    @torch.no_grad()
    def _note(self, trainer: Any) -> None:
        output, batch = trainer.state.output, trainer.state.batch[DETAIL]
        odds = class_logits(output["pred"][DETAIL].float())[:, [self.plane]]
        not_background = batch["label"][:, [self.plane]].to(odds.device) != 0
        # An outline that is a little too wide is no look-alike.
        near_object = functional.max_pool2d(not_background.float(), _SPOT_PX + 1, 1, _SPOT_PX // 2)
        false = odds.sigmoid() * (1 - near_object)
        spots = functional.avg_pool2d(false, _SPOT_PX, _SPOT_PX // 2)[:, 0].cpu().numpy()
        spots[batch["drawn"].numpy()] = 0  # What was drawn won't be there on a second visit.
        for errors, case, to_slide in zip(spots, batch["case"].tolist(), batch["to_slide"].numpy(), strict=True):
            if errors.max() > _MIN_ERROR:
                row, column = (np.array(np.unravel_index(errors.argmax(), errors.shape)) + 1) * (_SPOT_PX // 2)
                x, y = (to_slide @ (column, row, 1)).tolist()
                reach = 3 * _SPOT_PX * np.hypot(*to_slide[0, :2])
                others = [p for p in self.places if p[0] != case or np.hypot(p[1] - x, p[2] - y) > reach]
                self.places = [*others[1 - _REMEMBERED :], (case, x, y)]
