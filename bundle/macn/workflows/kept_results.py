"""What a new segmentation leaves as it is: a case that is signed off, and a review that is finished."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from macn.analysis.assessment import assess
from macn.analysis.cut_tracts import is_cut
from macn.analysis.edits import Editor
from macn.analysis.findings import Findings
from macn.errors import DamagedError
from macn.results import CorrectionStore, ResultFolder, load_findings, save_findings
from macn.results.folder import FINDINGS
from macn.results.reviews import stamped
from macn.slides import Slide, open_slide
from macn.workflows.publishing import is_published, publish

log = logging.getLogger(__name__)


def key_of(*inputs: Any) -> str:
    """What a result is known by, given all that it depends on."""
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]


def keep_if_signed(folder: ResultFolder, slide_path: Path, formats: Sequence[str]) -> bool:
    """Return whether either reader has signed the case off. If so, only its files are brought up to date."""
    is_signed = any(CorrectionStore(folder, is_second=second).load().sign_off for second in (False, True))
    if not is_signed or not (stored := undamaged_findings(folder)):
        return False
    findings, provenance = stored
    settings = provenance["settings"]
    if new_formats := set(formats) - set(settings["formats"]):
        settings["formats"] = sorted([*settings["formats"], *new_formats])
        provenance["key"] = key_of(provenance["key"], settings["formats"])
        save_findings(folder, findings, provenance)
    if not is_published(folder, provenance["key"]):
        publish(folder, open_slide(slide_path, findings.mpp), findings, provenance)
    return True


def undamaged_findings(folder: ResultFolder) -> tuple[Findings, dict[str, Any]] | None:
    try:
        return load_findings(folder)
    except DamagedError:
        log.warning("%s: its stored findings are damaged, and are computed again.", folder.path)
        (folder.path / FINDINGS).unlink()
        return None


def keep_finished_reviews(folder: ResultFolder, slide: Slide, identity: str) -> None:
    """Before the findings are replaced, see to it that new ones can't reopen a review that was finished."""
    stores = [CorrectionStore(folder, identity, is_second) for is_second in (False, True)]
    stores = [store for store in stores if store.path.exists()]
    if not stores or not (old := undamaged_findings(folder)):
        return
    for store in stores:
        reading = store.load()
        assessment = assess(old[0], reading, with_bridges=False)
        actions = [correction.action for correction in reading.corrections]
        if not assessment.headline.waiting and "confirm" in actions and actions[-1] != "finished":
            finish = Editor(old[0], assessment, partial(is_cut, slide)).finish()
            reading = replace(reading, history=[*reading.history, stamped(finish, "MACN")])
        # Even if it is unchanged, as a review of format version 1 leans on the old findings.
        store.save(reading)
