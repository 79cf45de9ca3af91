"""What MACN understands of a file, to be seen before hours are spent on it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from macn.annotations import ANNOTATION_SUFFIXES, DUCT, Annotations, read_annotations
from macn.annotations.documents import load_json
from macn.errors import ConfigError, MacnError, ManifestError
from macn.files import atomic
from macn.manifests import load_manifest, read_manifest, read_slide_annotations
from macn.slides import SLIDE_SUFFIXES, open_slide


def inspect(
    path: str | Path,
    annotations: str | Path | None = None,
    mpp: float | None = None,
    classes: Sequence[str] = (DUCT,),
    label_map: Mapping[str, str] | None = None,
    picture: str | Path | None = None,
) -> dict[str, Any]:
    """Describe a slide (with its `annotations`), an annotation file, a manifest or a model.

    A manifest goes through the checks that training makes. `picture` is a file for sampled pairs with their labels.
    """
    path = Path(path)
    kind = _kind(path)
    if picture is not None and kind != "manifest" and not (kind == "slide" and annotations):
        raise ConfigError(f"{path}: a picture needs labelled slides. Give a manifest, or a slide with --annotations.")
    if kind == "model":
        from macn.workflows.models import open_model

        described = open_model(path).describe()
        for stage in filter(None, (described, described["first_stage"])):
            del stage["appearance"]
            stage["provenance"] = {key: value for key, value in stage["provenance"].items() if key != "history"}
    elif kind == "annotations":
        described = _labels(read_annotations(path).renamed(label_map or {}), mpp)
    elif kind == "manifest":
        described = _manifest(path, classes, label_map)
    else:
        slide = open_slide(path, mpp)
        described = {
            name: getattr(slide, name) for name in ("width", "height", "mpp", "mpp_source", "backend", "origin")
        }
        described["downsamples"] = [round(level.downsample, 4) for level in slide.header.levels]
        if annotations is not None:
            described |= _labels(read_slide_annotations(annotations, slide).renamed(label_map or {}), slide.mpp)
    if picture is not None:
        source = path if kind == "manifest" else [{"image": str(path), "label": str(annotations), "mpp": mpp}]
        _draw(source, classes, label_map, Path(picture))
    return {"kind": kind, **described}


def _kind(path: Path) -> str:
    name = path.name.lower()
    if name.endswith((".pt", ".pth")) or path.as_posix() == "starter" or path.as_posix().startswith("models:/"):
        return "model"
    if not path.exists():
        raise MacnError(f"{path}: no such file or folder. Check the path.")
    if path.is_dir() or name.endswith((".csv", ".tsv", ".txt", ".xlsx")):
        return "manifest"
    if name.endswith(".json"):
        content = load_json(path)
        first = content[0] if isinstance(content, list) and content else content
        return "manifest" if isinstance(first, dict) and "type" not in first else "annotations"
    return "annotations" if name.endswith(ANNOTATION_SUFFIXES) and not name.endswith(SLIDE_SUFFIXES) else "slide"


def _labels(annotations: Annotations, mpp: float | None) -> dict[str, Any]:
    labels = annotations.summary()
    for totals in labels.values() if mpp else ():
        totals["area_um2"] = totals["area_px"] * (mpp or 0) ** 2
    return {"format": annotations.format, "labels": labels, "skipped": dict(annotations.skipped)}


def _manifest(path: Path, classes: Sequence[str], label_map: Mapping[str, str] | None) -> dict[str, Any]:
    if _only_lists_slides(path):
        loaded = [(row, open_slide(row.slide, row.mpp), Annotations()) for row in read_manifest(path)]
    else:
        loaded = [(item.row, item.slide, item.annotations) for item in load_manifest(path, classes, label_map)]
    return {
        "rows": [
            {
                "slide": str(row.slide),
                "annotations": row.annotations and str(row.annotations),
                "patient": row.patient,
                "split": row.split,
                "mpp": slide.mpp,
                "mpp_source": slide.mpp_source,
                "backend": slide.backend,
                **_labels(labels, slide.mpp),
            }
            for row, slide, labels in loaded
        ]
    }


def _only_lists_slides(path: Path) -> bool:
    try:
        return not any(row.annotations for row in read_manifest(path))
    except ManifestError:
        return False  # The full check lists this problem with all the others.


def _draw(source: Any, classes: Sequence[str], label_map: Mapping[str, str] | None, path: Path) -> None:
    from macn.data import PairDataset, PointSampler, load_cases
    from macn.figures.pairs import draw_pairs

    if path.suffix.lower() != ".png":
        raise ConfigError(f"{path}: the picture is a PNG. Give a name that ends in .png.")
    cases = load_cases(source, classes, ("train", "val", "test"), label_map)
    pairs = PairDataset(PointSampler(cases), mpp=0.5, patch_px=256, classes=[cases[0].main_class])
    with atomic(path) as scratch:
        draw_pairs([pairs[i] for i in range(8)]).savefig(scratch, dpi=120)
