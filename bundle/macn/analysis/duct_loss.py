"""The statement on duct loss: the rule, and when a review has gone far enough for it to hold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum

MIN_TRACTS = 6


class Grade(Enum):
    TOO_FEW_TRACTS = "too few tracts"
    NO_LOSS = "no loss"
    LOSS = "duct loss"
    DUCTOPENIA = "ductopenia"


@dataclass(frozen=True)
class Tally:
    """The tracts of one section.

    Attributes:
        with_duct, without_duct: complete tracts only.
        with_unpaired_artery, tracts: cut tracts too.
    """

    with_duct: int
    without_duct: int
    with_unpaired_artery: int
    tracts: int

    @property
    def judged(self) -> int:
        return self.with_duct + self.without_duct


def grade(tally: Tally) -> Grade:
    """The rule."""
    if tally.judged < MIN_TRACTS:
        return Grade.TOO_FEW_TRACTS
    if tally.without_duct > tally.judged / 2:
        return Grade.DUCTOPENIA
    # Early chronic rejection: doi:10.1053/jhep.2002.30085.
    if tally.without_duct > tally.judged / 5:
        return Grade.LOSS
    if has_unpaired_arteries(tally):
        return Grade.LOSS
    return Grade.NO_LOSS


def has_unpaired_arteries(tally: Tally) -> bool:
    """In two tracts or more, and in over a tenth of all: Moreira et al., doi:10.1097/PAS.0b013e3182082ef6."""
    return tally.with_unpaired_artery >= 2 and tally.with_unpaired_artery > tally.tracts / 10


class Answer(Enum):
    """What a review can make of a tract."""

    DUCT = "duct"
    NO_DUCT = "none"
    UNSURE = "indeterminate"
    NOT_A_TRACT = "not a tract"


@dataclass(frozen=True)
class Question:
    """A tract, with every answer that the rest of the review could still give. A settled one has one answer.

    `has_artery` says whether the tract would hold an unpaired artery if it had no duct.
    """

    is_complete: bool
    has_artery: bool
    answers: Collection[Answer]


def tally_of(answered: Sequence[tuple[Question, Answer]]) -> Tally:
    return Tally(
        with_duct=sum(tract.is_complete and answer is Answer.DUCT for tract, answer in answered),
        without_duct=sum(tract.is_complete and answer is Answer.NO_DUCT for tract, answer in answered),
        with_unpaired_artery=sum(tract.has_artery and answer is Answer.NO_DUCT for tract, answer in answered),
        tracts=sum(answer is not Answer.NOT_A_TRACT for _, answer in answered),
    )


def settled_grade(questions: Sequence[Question]) -> Grade | None:
    """The grade, if every way of finishing the review gives the same one. It is enough to try the extremes."""
    least_loss = (Answer.DUCT, Answer.UNSURE, Answer.NO_DUCT, Answer.NOT_A_TRACT)
    most_loss = (Answer.NO_DUCT, Answer.NOT_A_TRACT, Answer.UNSURE, Answer.DUCT)
    fewest_tracts = (Answer.NOT_A_TRACT, Answer.UNSURE, Answer.DUCT, Answer.NO_DUCT)

    def answered(tract: Question, preferred: Sequence[Answer]) -> tuple[Question, Answer]:
        return tract, next(answer for answer in preferred if answer in tract.answers)

    extremes = [[answered(tract, order) for tract in questions] for order in (least_loss, most_loss, fewest_tracts)]
    most_unpaired = [answered(tract, most_loss if tract.has_artery else fewest_tracts) for tract in questions]
    grades = {grade(tally_of(extreme)) for extreme in (*extremes, most_unpaired)}
    return grades.pop() if len(grades) == 1 else None


def statement(settled: Grade | None, tally: Tally, is_final: bool) -> str:
    """In words. Unless `is_final`, the counts may yet change, though the grade can't."""
    if settled is None:
        return "Duct loss is not assessed until more is reviewed, because a missed duct looks like a lost one."
    if settled is Grade.TOO_FEW_TRACTS:
        return f"Duct loss can't be assessed: fewer than {MIN_TRACTS} complete portal tracts can be judged."
    counts = f"{tally.without_duct} of {tally.judged} complete portal tracts have no duct"
    if settled is Grade.DUCTOPENIA:
        meaning = "more than half, the usual criterion for ductopenia"
    elif tally.without_duct > tally.judged / 5:
        meaning = "over 20%, which marks duct loss, but not more than half"
    else:
        meaning = "not over 20%" + (", so there is no sign of duct loss" if settled is Grade.NO_LOSS else "")
    sentences = [f"After review, {counts}: {meaning}."]
    if has_unpaired_arteries(tally):
        unpaired = f"{tally.with_unpaired_artery} of all {tally.tracts} tracts"
        sentences.append(f"{unpaired} have an artery without a duct, which marks duct loss.")
    if not is_final:
        sentences.append("What is left to review can change these counts, but not the conclusion.")
    return " ".join(sentences)
