"""What the bundle's configs hand to MONAI's trainer and evaluator."""

from macn.engine.batches import StagePairs, StepBatches, pair_loader
from macn.engine.best_model import BestModel
from macn.engine.checkpoints import Checkpoints
from macn.engine.hard_negatives import HardNegatives
from macn.engine.loss import FocalLoss
from macn.engine.optimization import CosineSchedule, MixedPrecisionInferer, WeightAverage, adamw
from macn.engine.progress import Progress
from macn.engine.stages import (
    StageLosses,
    as_trained_on,
    first_stage_classes,
    history_of,
    prepare_stages,
    stages_to_train,
)
from macn.engine.tracking import Tracking
from macn.engine.validation import CaseInferer, PooledScores, ValidateLastEpoch, case_batches, prepare_cases, scores_of

__all__ = [
    "BestModel",
    "CaseInferer",
    "Checkpoints",
    "CosineSchedule",
    "FocalLoss",
    "HardNegatives",
    "MixedPrecisionInferer",
    "PooledScores",
    "Progress",
    "StageLosses",
    "StagePairs",
    "StepBatches",
    "Tracking",
    "ValidateLastEpoch",
    "WeightAverage",
    "adamw",
    "as_trained_on",
    "case_batches",
    "first_stage_classes",
    "history_of",
    "pair_loader",
    "prepare_cases",
    "prepare_stages",
    "scores_of",
    "stages_to_train",
]
