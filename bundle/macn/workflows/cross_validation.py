"""Scoring a recipe on patients that it was not trained on, and training the model that those figures describe."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from macn import distributed
from macn.annotations import write_geojson
from macn.data import Case, labels_fingerprint, load_cases
from macn.engine.stages import history_of
from macn.errors import ConfigError, ManifestError, OutputError, did_you_mean
from macn.figures.mistakes import ScoredCase, draw_mistakes
from macn.files import atomic, sha256, write_json
from macn.inference import ObjectFinder, Prediction, SlideInferer
from macn.manifests import Row, load_manifest, read_manifest
from macn.networks import Model, load_model, save_model
from macn.scoring.cases import flat_scores, score_case
from macn.scoring.choosing import RuleSearch, Trials
from macn.scoring.models import pooled_result
from macn.slides import fingerprint
from macn.workflows.evaluation import trained_label_map
from macn.workflows.models import open_model
from macn.workflows.training import train

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SET_FOR_EACH_FOLD = {"validation_share", "run_name", "shortcuts"}


@dataclass(frozen=True)
class _Fold:
    """A model, and what it makes of the patients that it never saw."""

    model: Model
    patients: list[str]
    predictions: list[tuple[Case, Prediction]]
    trials: list[Trials]


def cross_validate(
    manifest: str | Path,
    out: str | Path,
    preset: str | Sequence[str] = "fast",
    initial_model: str | Path | None = None,
    patients: Sequence[str] = (),
    folds: int = 10,
    **settings: Any,
) -> dict[str, Any]:
    """Leave out patients in turn and score each, then train `out/model.pt` on all. Test rows are not used.

    Each fold's thresholds are chosen on the other folds, and the final model's on all of them.

    Args:
        patients: the ones to leave out; by default all. The others are in every training.
        folds: the most trainings to make. With more patients than that, several are left out at once.
        settings: as for `train`.
    """
    out = Path(out)
    for key in settings.keys() & _SET_FOR_EACH_FOLD:
        raise ConfigError(f"{key}: is set by the cross-validation. Leave it out.")
    if distributed.launched():
        raise ConfigError("A cross-validation runs in one process. Start it without torchrun.")
    rows = _one_spelling_a_patient([row for row in read_manifest(manifest) if row.split != "test"])
    groups = _groups(rows, patients, folds)
    if (out / "model.pt").exists() and not (out / "all").exists():
        raise OutputError(f"{out / 'model.pt'}: exists, and would be replaced. Choose another folder.")
    # Here its problems are reported with the user's own row numbers.
    load_manifest(manifest, (), settings.get("label_map"), ["train", "val"])
    if initial_model is not None:
        _refuse_seen(open_model(initial_model), [row for row in rows if any(row.patient in g for g in groups)])

    def trained(folder: str, training_rows: list[Row]) -> Model:
        own: dict[str, Any] = {"validation_share": 0.0, "shortcuts": [], "run_name": f"{out.resolve().name} {folder}"}
        return load_model(train(_listed(training_rows), out / folder, preset, initial_model, **settings, **own))

    _refuse_shared_slides(rows)
    final = trained("all", rows)
    search = RuleSearch(
        *(final.provenance["settings"].get(key, ()) for key in ("thresholds", "confidences", "tube_bonuses"))
    )
    settings = settings if initial_model else {**settings, "classes": final.classes}
    # A rare class may be labelled in none but the patients that a fold leaves out.
    settings["cases#required_classes"] = [final.main_class]
    done = []
    for number, group in enumerate(groups, 1):
        log.info("Fold %d of %d leaves out %s.", number, len(groups), ", ".join(group))
        model = trained(f"fold-{number}", [row for row in rows if row.patient not in group])
        done.append(
            _predict(model, [row for row in rows if row.patient in group], search, out / f"fold-{number}", settings)
        )
    return _conclude(out, final, done, search)


def _one_spelling_a_patient(rows: Sequence[Row]) -> list[Row]:
    spellings: dict[str, str] = {}
    return [replace(row, patient=spellings.setdefault(row.patient.casefold(), row.patient)) for row in rows]


def _groups(rows: Sequence[Row], wanted: Sequence[str], folds: int) -> list[list[str]]:
    known = {row.patient.casefold(): row.patient for row in rows}
    for name in wanted:
        if name.casefold() not in known:
            raise ManifestError(
                f"There is no patient '{name}' outside the test rows. {did_you_mean(name, known.values())}"
            )
    left_out = list(dict.fromkeys(known[name.casefold()] for name in wanted or known))
    if len(known) < 2:
        raise ManifestError("A cross-validation needs two patients or more. Name them in the `patient` column.")
    if folds < 2:
        raise ConfigError(f"folds: {folds} is too few. Give 2 or more.")
    return [left_out[start::folds] for start in range(min(folds, len(left_out)))]


def _listed(rows: Sequence[Row]) -> list[dict[str, Any]]:
    return [{"image": row.slide, "label": row.annotations, "patient": row.patient, "mpp": row.mpp} for row in rows]


def _refuse_shared_slides(rows: Sequence[Row]) -> None:
    owners: dict[str, Row] = {}
    for row in rows:
        if (first := owners.setdefault(fingerprint(row.slide), row)).patient != row.patient:
            raise ManifestError(f"Rows {first.number} and {row.number} have one slide under two patients. Give it one.")


def _refuse_seen(initial: Model, rows: Sequence[Row]) -> None:
    for row in rows:
        if fingerprint(row.slide) in history_of(initial).trained:
            raise ConfigError(f"{row.slide}: the starting model was trained on it, so it can't be left out.")


def _predict(model: Model, rows: Sequence[Row], search: RuleSearch, folder: Path, settings: dict[str, Any]) -> _Fold:
    cases = load_cases(_listed(rows), model.classes, ["train"], trained_label_map(model), required_classes=())
    inferer = SlideInferer(model, settings.get("device"), settings.get("mixed_precision", True), progress=True)
    predictions = []
    for case in cases:
        # By the checkpoint, which stays the same when other thresholds are to be tried.
        key = f"{sha256(folder / 'last.pt')[:12]}-{labels_fingerprint([case])}"
        predictions.append((case, inferer.around(case.slide, case.region, folder / f".tiles-{key}.sqlite")))
    trials = [search.trials(case, ObjectFinder(prediction, model)) for case, prediction in predictions]
    return _Fold(model, list(dict.fromkeys(row.patient for row in rows)), predictions, trials)


def _conclude(out: Path, final: Model, folds: Sequence[_Fold], search: RuleSearch) -> dict[str, Any]:
    """Choose the thresholds, score each fold with its own, and write the files."""
    scored, described = [], []
    for number, fold in enumerate(folds, 1):
        others = [trials for other in folds if other is not fold for trials in other.trials]
        model = fold.model.with_rules(search.choose(fold.model.all_rules, others))
        save_model(model, out / f"fold-{number}" / "scored.pt")
        described.append({"patients": fold.patients, "rules": {k: asdict(v) for k, v in model.all_rules.items()}})
        for case, prediction in fold.predictions:
            counted = ObjectFinder(prediction, model).counted()
            scored.append(ScoredCase(case, counted, score_case(case, list(model.all_rules), counted)))
            write_geojson(out / f"fold-{number}" / f"{case.slide.path.stem}.geojson", counted, case.slide.origin)
            prediction.close()
    final = final.with_rules(search.choose(final.all_rules, [trials for fold in folds for trials in fold.trials]))
    scores = pooled_result([item.score for item in scored], final)
    figures = {"patients": sum(len(fold.patients) for fold in folds), **flat_scores(scores)}
    save_model(replace(final, provenance={**final.provenance, "cross_validation": figures}), out / "model.pt")
    with atomic(out / "mistakes.png") as scratch:
        draw_mistakes(scored, list(scores["classes"])).savefig(scratch, dpi=110)
    result = {"format_version": FORMAT_VERSION, **scores, "folds": described, "notices": final.notices}
    write_json(out / "cross-validation.json", result)
    log.info("Wrote %s, and the worst false alarms and misses to %s.", out / "model.pt", out / "mistakes.png")
    return result
