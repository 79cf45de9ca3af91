"""The paper's study: MACN, its baselines and its ablations, trained alike and compared."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from macn.errors import ConfigError, ManifestError, did_you_mean
from macn.files import CONFIGS, sha256, write_json
from macn.manifests import read_manifest
from macn.workflows.comparison import compare
from macn.workflows.evaluation import evaluate
from macn.workflows.training import train

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
VARIANTS = (
    "macn",
    *(path.stem for kind in ("baseline", "ablation") for path in sorted(CONFIGS.glob(f"{kind}_*.yaml"))),
)


def study(
    manifest: str | Path,
    out: str | Path,
    preset: Sequence[str] = ("small",),
    variants: Sequence[str] = VARIANTS,
    seeds: int = 1,
    **settings: Any,
) -> dict[str, Any]:
    """Train and score each variant with each seed, and compare all that `out` holds. Finished runs are skipped."""
    out = Path(out)
    for name in set(variants) - set(VARIANTS):
        raise ConfigError(f"There is no variant '{name}'. {did_you_mean(name, VARIANTS)}")
    for key in settings.keys() & {"seed", "run_name", "experiment"}:
        raise ConfigError(f"{key}: is set by the study for each run. Leave it out.")
    if not any(row.split == "test" for row in read_manifest(manifest)):
        raise ManifestError(f"{manifest}: has no test rows to compare on. Set `split` to test in some rows.")
    plan = {"manifest": str(Path(manifest).resolve()), "preset": list(preset), "settings": settings}
    plan_file = out / "study.json"
    begun = json.loads(plan_file.read_bytes()) if plan_file.exists() and any(out.glob("*/last.pt")) else plan
    if any(begun[key] != value for key, value in plan.items()):
        raise ConfigError(f"{out}: holds a study with other settings (see {plan_file.name}). Choose another folder.")
    write_json(plan_file, {"format_version": FORMAT_VERSION, **plan})
    experiment = f"MACN study {out.resolve()}"
    for seed in range(seeds):
        for name in variants:
            folder = out / f"{name}-{seed}"
            if not _is_scored(folder):
                log.info("Study: %s, seed %d.", name, seed)
                # An ablation's own key goes before a setting that is meant for all.
                own = {k: v for k, v in settings.items() if not (k == "gamma" and name.startswith("ablation_gamma"))}
                own.setdefault("shortcuts", [])
                overlays = [*preset, *([] if name == "macn" else [name])]
                model = train(manifest, folder, overlays, **own, seed=seed, run_name=name, experiment=experiment)
                evaluate(manifest, model, "test", output_dir=folder)
    return compare(experiment=experiment, manifest=manifest, out=out)


def _is_scored(folder: Path) -> bool:
    scores, model = folder / "evaluation.json", folder / "model.pt"
    return scores.exists() and model.exists() and json.loads(scores.read_bytes())["model_sha256"] == sha256(model)
