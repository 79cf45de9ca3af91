"""A slide's corrections outside the workbench. A slide that has only submissions has no result yet."""

from collections.abc import Sequence
from pathlib import Path

from macn.analysis.corrections import Correction
from macn.errors import ConfigError
from macn.files import exclusive
from macn.results import CorrectionStore, ResultFolder, read_entry, review_lock
from macn.results.cohort import REVIEWED_LABELS
from macn.results.folder import FINDINGS, REVIEW
from macn.results.reviews import with_withdrawn
from macn.slides import Slide, fingerprint
from macn.workflows.publishing import labels_writer
from macn.workflows.review import Review, result_folder, usual_reader


def write_training_labels(folder: ResultFolder, slide: Slide) -> Path | None:
    """Bring a slide's training labels up to date, and return their path if it has any."""
    if (folder.path / FINDINGS).exists():
        Review(folder, slide.path).publish(with_cohort=False)
        return folder.path / REVIEWED_LABELS if (folder.path / REVIEWED_LABELS).exists() else None
    if not (write := labels_writer(slide, fingerprint(slide.path), CorrectionStore(folder).load(), None)):
        return None
    with exclusive(folder.path, wait=True):
        folder.put(REVIEWED_LABELS, write)
    return folder.path / REVIEWED_LABELS


def change_corrections(
    result: Path, add: Path | None, withdraw: int | None, slide: Path | None
) -> Sequence[Correction]:
    """Add a label file, withdraw the correction with a number, and return all of them."""
    folder = ResultFolder(result.absolute()) if (result / REVIEW).exists() else result_folder(result)
    entry = read_entry(folder)
    store = CorrectionStore(folder, entry.fingerprint if entry else None)
    if withdraw is not None:
        history = store.load().history
        if not 1 <= withdraw <= len(history):
            raise ConfigError(f"--withdraw: there is no correction {withdraw}. This slide has {len(history)}.")
        with review_lock(folder):
            store.change(lambda reading: with_withdrawn(reading, history[withdraw - 1].id, usual_reader()))
    if add or (withdraw is not None and (folder.path / FINDINGS).exists()):
        review = Review(folder, slide)
        if add:
            review.take_file(add)
        review.publish()
    return store.load().history
