"""What each portal tract holds, and what a review could still make of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.corrections import Reading
from macn.analysis.duct_loss import Answer, Question
from macn.analysis.findings import Findings
from macn.analysis.items import Item
from macn.annotations import ARTERY, DUCT, IGNORE, OUTSIDE, REGION, TRACT
from macn.classes import TUBES
from macn.geometry import box_sides

NEAR_TRACT_UM = 20
_SURE_OF_TRACT = 0.7
# In a cut tract an artery counts only if it is this wide, and has tissue all round for this many of its diameters.
_MIN_ARTERY_UM, _ARTERY_DIAMETERS = 20, 10


@dataclass(frozen=True)
class Tract:
    """A tract, or a candidate for one.

    Attributes:
        members: the ducts, ductules, arteries and candidates that belong to it.
        answer, reason: how it stands now, and why it can't be judged if it can't.
        has_artery: whether it holds an artery that is unpaired if there is no duct.
        is_settled: whether a person has confirmed it with all that is in it, or has said that they can't tell.
    """

    item: Item
    members: list[Item]
    answer: Answer
    reason: str | None
    has_artery: bool
    is_settled: bool
    question: Question

    @property
    def ducts(self) -> list[Item]:
        return [member for member in self.members if member.label == DUCT]

    @property
    def state(self) -> str:
        """`duct`, `none` or `indeterminate`. A cut tract may have its duct in the part that is missing."""
        return "indeterminate" if self.reason else self.answer.value

    @property
    def is_complete(self) -> bool:
        return self.question.is_complete


def nearest_tracts(points: np.ndarray, tracts: Sequence[Geometry] | np.ndarray, mpp: float) -> dict[int, int]:
    """For each point that lies in or beside a tract, by its index, the index of that tract."""
    if not len(points) or not len(tracts):
        return {}
    pairs = STRtree(tracts).query_nearest(points, max_distance=NEAR_TRACT_UM / mpp, all_matches=False)
    return dict(pairs.T.tolist())


class TractJudge:
    """Puts each tube into its tract, and judges the tracts by them.

    Attributes:
        items: as they were given, but that a model's ducts count only in tracts that people have left standing.
        tract_of: goes from the name of a tube to that of its tract.
    """

    def __init__(self, findings: Findings, reading: Reading, items: Sequence[Item]) -> None:
        self.findings, self.reading, self.mpp = findings, reading, findings.mpp
        self.tracts = [item for item in items if item.of_class == TRACT]
        self.settled = {tract.name for tract in self.tracts if self._is_settled(tract)}
        tubes = [item for item in items if item.of_class in TUBES]
        middles = shapely.centroid([tube.shape.geometry for tube in tubes])
        # A candidate takes only the tubes that no counted tract is near.
        homes: dict[int, Item] = {}
        for group in ([t for t in self.tracts if t.is_candidate], [t for t in self.tracts if not t.is_candidate]):
            nearest = nearest_tracts(middles, [tract.shape.geometry for tract in group], self.mpp)
            homes |= {tube: group[tract] for tube, tract in nearest.items()}
        tubes = [self._in_its_place(tube, middles[index], homes.get(index)) for index, tube in enumerate(tubes)]

        self.items = [*tubes, *(item for item in items if item.of_class not in TUBES)]
        self.tract_of = {tubes[index].name: home.name for index, home in homes.items()}
        self.members: dict[str, list[Item]] = {tract.name: [] for tract in self.tracts}
        for index, home in sorted(homes.items()):
            self.members[home.name].append(tubes[index])
        self.sure_ducts = STRtree([tube.shape.geometry for tube in tubes if tube.by_person and tube.label == DUCT])
        self.open_tracts = STRtree([tract.shape.geometry for tract in self.tracts if tract.name not in self.settled])
        self.ignored = STRtree([s.geometry for s in (*findings.shapes, *reading.objects) if s.label == IGNORE])
        self.searched = shapely.union_all([shape.geometry for shape in findings.of(REGION)])

    def judged(self) -> list[Tract]:
        """A candidate has the answer NOT_A_TRACT."""
        return [self._judge(tract) for tract in self.tracts]

    def _is_settled(self, tract: Item) -> bool:
        is_unsure = bool(tract.shape.measurements.get("unsure"))
        return tract.by_person and (is_unsure or self.reading.has_looked_at(tract.shape.geometry, DUCT))

    def _in_its_place(self, tube: Item, middle: Geometry, home: Item | None) -> Item:
        """A model's duct goes with its tract: it counts in one that a person adds, and not in one that they reject."""
        if tube.by_person or tube.label not in (DUCT, OUTSIDE) or not self.reading.corrections:
            return tube
        if home and home.by_person:
            return tube.relabelled(OUTSIDE if home.name in self.settled else DUCT)
        is_homeless = home is None and "confidence" in tube.shape.measurements
        around = middle.buffer(NEAR_TRACT_UM / self.mpp, quad_segs=2) if is_homeless else None
        return tube.relabelled(OUTSIDE) if around and self.reading.has_touched(around, TRACT) else tube

    def _judge(self, tract: Item) -> Tract:
        members, is_complete = self.members[tract.name], not tract.shape.measurements["cut"]
        is_settled = tract.name in self.settled
        arteries = [member.shape.geometry for member in members if member.label == ARTERY]
        around_arteries = [] if is_complete else self._around_lone_ones(arteries)
        answer, reason = self._answer(tract, members)
        if not is_complete and answer in (Answer.NO_DUCT, Answer.UNSURE):
            reason = "cut by the tissue's edge"
        has_artery = bool(arteries if is_complete else around_arteries)
        if not is_settled:
            question = Question(is_complete, is_complete or has_artery, set(Answer))
        elif (
            answer is Answer.NO_DUCT and around_arteries and self.open_tracts.query(around_arteries, "intersects").size
        ):
            question = Question(is_complete, has_artery, {answer, Answer.DUCT})  # The artery's duct may be next door.
        else:
            question = Question(is_complete, has_artery, {answer})
        return Tract(tract, members, answer, reason, has_artery, is_settled, question)

    def _answer(self, tract: Item, members: list[Item]) -> tuple[Answer, str | None]:
        if tract.is_candidate:
            return Answer.NOT_A_TRACT, None
        if any(member.label == DUCT for member in members):
            return Answer.DUCT, None
        reason = self._doubt(tract, members)
        return Answer.UNSURE if reason else Answer.NO_DUCT, reason

    def _doubt(self, tract: Item, members: list[Item]) -> str | None:
        """Why a tract in which no duct stands can't be called ductless."""
        geometry, measured = tract.shape.geometry, tract.shape.measurements
        if measured.get("unsure"):
            return "the reviewer can't tell"
        if tract.name in self.settled:
            return None
        if len(self.ignored.query(geometry, predicate="intersects")):
            return "part of it is marked as doubtful"
        if not self.findings.ducts_sought:
            return "ducts were not outlined"
        if any(member.is_biliary and not member.by_person for member in members):
            return "has a doubtful candidate"
        if not tract.by_person and measured.get("confidence", 1) < _SURE_OF_TRACT:
            return "may not be a tract"
        if self.searched and geometry.difference(self.searched).area > 0.05 * geometry.area:
            return "not fully labelled"
        return None

    def _around_lone_ones(self, arteries: Sequence[Geometry]) -> list[Geometry]:
        """The surroundings of those arteries whose duct, if they had one, would be on the slide."""
        surroundings = []
        for artery in arteries:
            diameter = box_sides(artery).min()
            around = artery.buffer(_ARTERY_DIAMETERS * diameter, quad_segs=4)
            is_telling = diameter * self.mpp > _MIN_ARTERY_UM and self.findings.tissue.contains(around)
            if is_telling and not self.sure_ducts.query(around, "intersects").size:
                surroundings.append(around)
        return surroundings
