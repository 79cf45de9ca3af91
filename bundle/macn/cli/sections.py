from pathlib import Path
from typing import Annotated

import typer

from macn.cli.tables import print_table


def sections(
    result: Annotated[Path, typer.Argument(help="A slide's result folder.")],
    use: Annotated[int | None, typer.Option(metavar="N", help="The section to count.")] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option("--group", metavar="A,B", help="The pieces of one section, or `all`. Repeat it for each section."),
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the sections that were recognised.")] = False,
    slide: Annotated[Path | None, typer.Option(metavar="FILE", help="The slide, if it has moved.")] = None,
) -> None:
    """List a slide's serial sections, choose the one that is counted, or regroup the pieces."""
    from macn.workflows.review import Review, result_folder

    review = Review(result_folder(result), slide)
    if reset or groups:
        review.group_pieces([group.replace(",", " ").split() for group in groups or ()])
    if use is not None:
        review.use_section(use)
    review.publish()
    assessment = review.assessment
    print_table(
        ["Section", "Pieces", "Length, mm", "Tracts", "Complete", "Ducts", ""],
        [
            (
                section.number,
                " ".join(piece.name for piece in section.pieces),
                figures.length_mm and f"{figures.length_mm:.1f}",
                figures.tracts,
                figures.complete_tracts,
                figures.ducts,
                "counted" if section is assessment.headline else "",
            )
            for section, figures in zip(assessment.sections, assessment.figures, strict=True)
        ],
    )
