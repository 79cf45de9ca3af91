"""What the bundle's configs hand to MONAI's trainer and evaluator."""

from macn.engine.batches import StepBatches, pair_loader
from macn.engine.checkpoints import Checkpoints
from macn.engine.evaluation import CaseInferer, PooledScores, case_batches, prepare_cases
from macn.engine.hard_negatives import HardNegatives
from macn.engine.loss import FocalLoss
from macn.engine.optimization import CosineSchedule, MixedPrecisionInferer, WeightAverage, adamw
from macn.engine.progress import Progress
from macn.engine.tracking import Tracking

__all__ = [
    "CaseInferer",
    "Checkpoints",
    "CosineSchedule",
    "FocalLoss",
    "HardNegatives",
    "MixedPrecisionInferer",
    "PooledScores",
    "Progress",
    "StepBatches",
    "Tracking",
    "WeightAverage",
    "adamw",
    "case_batches",
    "pair_loader",
    "prepare_cases",
]
