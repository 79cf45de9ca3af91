"""From findings and decisions to what a pathologist counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import shapely

from macn.analysis.findings import BRIDGE, CANDIDATE, Findings
from macn.analysis.measurements import Measurements, Section, measure
from macn.analysis.pieces import Piece, SectionChoice, regrouped, sections_at
from macn.analysis.review import Decision, Item, apply_decisions
from macn.analysis.tracts import Tract, TractJudge
from macn.annotations import ARTERY, TRACT, VEIN, Shape


@dataclass(frozen=True)
class Assessment:
    """A slide with its review.

    Attributes:
        items: all that can be reviewed, rejected ones included.
        tract_of, section_of: go from an item's name to the name of its tract, and to the number of its section.
        figures: one for each of `sections`.
        headline: the section that stands for the slide.
    """

    items: list[Item]
    tract_of: dict[str, str]
    section_of: dict[str, int]
    bridges: list[Shape]
    sections: list[Section]
    figures: list[Measurements]
    headline: Section
    statement: str

    @property
    def measurements(self) -> Measurements:
        return self.figures[self.headline.number - 1]

    @property
    def tracts(self) -> list[Tract]:
        """Of all sections."""
        return [tract for section in self.sections for tract in section.standing]

    def queue(self) -> list[Item]:
        """What to review of the headline's section: profiles, the most doubtful first, then tracts without a duct."""
        profiles = sorted(self.headline.profiles, key=lambda i: abs(i.shape.measurements.get("confidence", 1) - 0.5))
        with_duct = {tract.item.name for tract in self.headline.tracts if tract.ducts and not tract.item.verdict}
        tracts = [item for item in self.items if item.kind == "tract" and item.name not in with_duct]
        return [*profiles, *(item for item in tracts if self.section_of[item.name] == self.headline.number)]


def assess(findings: Findings, decisions: Sequence[Decision] = (), choice: SectionChoice | None = None) -> Assessment:
    choice = choice or SectionChoice()
    profiles, tract_items = (apply_decisions(findings, decisions, kind) for kind in ("duct", "tract"))
    judge = TractJudge(findings, profiles, tract_items)
    tracts = judge.judged()
    profiles = _without_overruled_ducts(profiles, tracts, judge.tract_of)
    sites = {*(tract.name for tract in judge.standing), *(shape.name for shape in findings.of(VEIN))}
    bridges = [s for s in findings.shapes if s.label.startswith(f"{BRIDGE}:") and sites >= set(str(s.name).split("-"))]

    pieces, items = regrouped(findings.pieces, choice.groups), [*profiles, *tract_items]
    places = sections_at(pieces, [item.shape.geometry for item in items])
    section_of = {item.name: number for item, number in zip(items, places, strict=True)}
    others = [*findings.of(VEIN, ARTERY), *bridges]
    other_places = sections_at(pieces, [shape.geometry for shape in others])
    sections = [
        Section(
            number,
            [piece for piece in pieces if piece.section == number],
            [profile for profile in profiles if section_of[profile.name] == number],
            [tract for tract in tracts if section_of[tract.item.name] == number],
            [shape for shape, place in zip(others, other_places, strict=True) if place == number],
        )
        for number in sorted({1, *(piece.section for piece in pieces)})
    ]
    begun = {section_of[item.name] for item in items if item.verdict}
    figures = [measure(section, findings, len(sections), section.number in begun) for section in sections]
    headline = sections[_headline_number(findings, pieces, choice) - 1]
    statement = headline.statement(findings)
    return Assessment(items, judge.tract_of, section_of, bridges, sections, figures, headline, statement)


def _without_overruled_ducts(profiles: Sequence[Item], tracts: Sequence[Tract], tract_of: dict[str, str]) -> list[Item]:
    """In a tract that a reviewer has found ductless, the model's ducts are only candidates."""
    ductless = {tract.item.name for tract in tracts if tract.item.verdict == "no duct"}
    return [
        replace(item, shape=replace(item.shape, label=CANDIDATE))
        if item.is_duct and item.verdict is None and tract_of.get(item.name) in ductless
        else item
        for item in profiles
    ]


def _headline_number(findings: Findings, pieces: Sequence[Piece], choice: SectionChoice) -> int:
    """The user's choice, or the first section with most complete tracts.

    They are counted as they were found, so that a review is not taken to another section halfway through.
    """
    if choice.headline:
        return sections_at(pieces, [shapely.Point(choice.headline)])[0]
    complete = Counter(sections_at(pieces, [t.geometry for t in findings.of(TRACT) if not t.measurements["cut"]]))
    return max(sorted(complete), key=complete.__getitem__, default=1)
