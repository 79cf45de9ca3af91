"""The parts with which MONAI's SupervisedEvaluator scores whole slides. A batch is a list of at most one case."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from ignite.engine import Engine, Events
from monai.inferers import Inferer
from shapely import STRtree

from macn import distributed
from macn.data import Case
from macn.inference import Probabilities, SlideInferer, find_objects
from macn.metrics import Counts, Truth, compare, pool
from macn.networks import Model
from macn.slides import find_tissue


def case_batches(cases: Sequence[Case]) -> list[list[Case]]:
    """This process's cases. One without any still runs an empty batch, because all meet to pool their counts."""
    return [[case] for case in distributed.my_share(cases)] or [[]]


def prepare_cases(batch: list[Case], *_: Any) -> tuple[list[Case], list[Case]]:
    return batch, batch


class CaseInferer(Inferer):
    """Segments the labelled part of each case.

    Args:
        whole_slide_tiles: use the very tiles of a whole-slide run. Otherwise tiles are fitted to the labelled
            regions, which is quicker.
    """

    def __init__(self, inferer: SlideInferer, whole_slide_tiles: bool = True) -> None:
        self.inferer, self.whole_slide_tiles = inferer, whole_slide_tiles

    def __call__(self, cases: list[Case], network: Any = None) -> list[Probabilities]:
        if self.whole_slide_tiles:
            return [self.inferer(case.slide, find_tissue(case.slide), only=case.region) for case in cases]
        return [self.inferer(case.slide, case.tissue) for case in cases]


class PooledScores:
    """Pools counts over regions, slides and processes. The key metric is the IoU of the model's first class.

    After a run, `result` has the scores at whichever of `thresholds` (by default, the model's own) gave the best IoU.
    """

    def __init__(self, model: Model, thresholds: Sequence[float] = ()) -> None:
        self.model, self.thresholds = model, list(thresholds) or [model.threshold]
        self.result: dict[str, Any] = {}

    def attach(self, evaluator: Engine, name: str) -> None:
        evaluator.add_event_handler(Events.EPOCH_STARTED, self._start)
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._count)
        evaluator.add_event_handler(Events.EPOCH_COMPLETED, self._finish, name)

    def _start(self) -> None:
        distributed.copy_from_first(self.model.network)
        self._slides: list[tuple[str, str, dict[float, list[Counts]]]] = []
        self._started = time.perf_counter()

    def _count(self, evaluator: Any) -> None:
        for case, probabilities in zip(evaluator.state.batch, evaluator.state.output["pred"], strict=True):
            models = (replace(self.model, threshold=threshold) for threshold in self.thresholds)
            counts = {m.threshold: count_case(case, predicted_objects(probabilities, m)) for m in models}
            self._slides.append((case.slide.path.name, case.patient, counts))
            probabilities.close()

    def _finish(self, evaluator: Engine, name: str) -> None:
        slides = sorted(distributed.gather(self._slides), key=lambda slide: slide[:2])
        totals = {t: pool(part for *_, counts in slides for part in counts[t]).scores() for t in self.thresholds}
        best = max(totals, key=lambda t: (totals[t]["pixel"]["iou"] or 0, -abs(t - 0.5)))
        self.result = {
            **totals[best],
            "threshold": best,
            "seconds": round(time.perf_counter() - self._started, 1),
            "slides": [
                {
                    "slide": slide,
                    "patient": patient,
                    **pool(counts[best]).scores(),
                    "regions": [asdict(part) for part in counts[best]],
                }
                for slide, patient, counts in slides
            ],
        }
        evaluator.state.metrics[name] = totals[best]["pixel"]["iou"] or 0.0


def predicted_objects(probabilities: Probabilities, model: Model) -> STRtree:
    return STRtree([shape.geometry for shape in find_objects(probabilities, model)])


def count_case(case: Case, predictions: STRtree) -> list[Counts]:
    """The counts of each separate labelled region."""
    truth = Truth(case.objects[0], case.doubtful, case.landmarks, case.tissue, case.slide.mpp)
    return [compare(predictions, truth, part) for part in case.parts.geometries]


def quick_scores(inferer: SlideInferer, cases: Sequence[Case]) -> dict[str, Any]:
    """Pooled scores as validation gets them, without an evaluator."""
    found = (predicted_objects(inferer(case.slide, case.tissue), inferer.model) for case in cases)
    return pool(part for counts in map(count_case, cases, found) for part in counts).scores()


def flat_scores(result: dict[str, Any]) -> dict[str, float]:
    """The pooled scores that exist, under names such as `pixel_iou`."""
    groups = ("pixel", "pixel_filtered", "object", "boundary")
    flat = {f"{group}_{name}": value for group in groups for name, value in result[group].items()}
    flat.update(false_per_mm2=result["false_per_mm2"], threshold=result["threshold"])
    return {name: value for name, value in flat.items() if value is not None}
