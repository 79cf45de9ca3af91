"""A trained model as a bundle in the MONAI model zoo's layout, which carries its own copy of MACN."""

import json
import logging
import shutil
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec
from monai.bundle import ConfigParser
from packaging.requirements import Requirement

import macn
from macn.errors import ModelError, OutputError
from macn.files import CONFIGS, write_json
from macn.networks import Model, save_model
from macn.networks.model_file import save_tensors
from macn.networks.portable import write_onnx, write_torchscript
from macn.workflows.models import EXPORTED_MODEL, open_model

log = logging.getLogger(__name__)

_PACKAGE = Path(macn.__file__).parent
# MONAI doesn't tell a config where it is, but the workflow or the script that is reading it knows.
_OWN_FOLDER = (
    "$next(str(pathlib.Path(folder).resolve().parent) for call in inspect.stack() for names in [call.frame.f_locals] "
    "for folder in [getattr(names.get('self'), '__dict__', {}).get('config_root_path') "
    "or ('config_file_' in names and pathlib.Path(monai.utils.ensure_tuple(names['config_file_'])[0]).parent)] "
    "if folder)"
)
_WHOLE_MODEL = f"$@bundle_root + '/models/{EXPORTED_MODEL}'"
# For evaluating and for fine-tuning: the run id, the function that is called, and its arguments' config keys.
_WORKFLOWS = {
    "evaluate": ("evaluation", "evaluate", {"manifest": "manifest", "model": "model", "output_dir": "output_dir"}),
    "train": ("training", "train", {"manifest": "manifest", "initial_model": "model", "out": "output_dir"}),
}
_CARD = """# MACN bundle

Finds {classes} in liver whole-slide images, at {mpp} µm per pixel. For research; not a medical device.
{notices}

```sh
pip install -r BUNDLE/requirements.txt
python -m monai.bundle run inference --config_file BUNDLE/configs/inference.json --slides SLIDE --output_dir results
python -m monai.bundle run evaluation --config_file BUNDLE/configs/evaluate.json --manifest CSV
python -m monai.bundle run training --config_file BUNDLE/configs/train.json --manifest CSV --output_dir tuned
```

`models/model.ts` and `models/model.onnx` take any number of pairs, as float32 (batch, 6, {side}, {side}) from 0 to 255:
detail RGB, then context RGB with the same centre and twice the field. They give logits, background first. A class's
probability is the sigmoid of its logit less the background's, and the threshold of {main} is {threshold}.
They hold the duct network alone, as does the state dict `models/model.pt`. The whole model, with its first stage and
its rules for objects, is `models/macn.pt`, which the configs run.
`models/mlflow` gives the probabilities through `mlflow.pyfunc`.
"""


def export(model: str | Path, out: str | Path) -> Path:
    """Write the bundle as the new folder `out`, which appears only when it is whole and checked."""
    out, loaded = Path(out).absolute(), open_model(model)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise OutputError(f"{out}: exists and is not empty. Choose a new folder.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
            _write(Path(scratch, "bundle"), loaded)
            Path(scratch, "bundle").replace(out)
    except OSError as error:
        raise OutputError(f"{out}: can't be written ({error}). Check free space and permissions.") from error
    return out


def _write(root: Path, model: Model) -> None:
    shutil.copytree(_PACKAGE, root / "macn", ignore=shutil.ignore_patterns("__pycache__", "*.pt"))
    shutil.copytree(CONFIGS, root / "macn" / "configs", dirs_exist_ok=True)
    requirements = [line for line in metadata.requires("macn") or () if "extra ==" not in line]
    (root / "requirements.txt").write_text("\n".join(requirements) + "\n")
    (root / "LICENSE").write_text(metadata.distribution("macn").read_text("licenses/LICENSE") or "Apache-2.0\n")
    for name, workflow in _WORKFLOWS.items():
        write_json(root / "configs" / f"{name}.json", _config(*workflow))
    inference, described = _inference_config(), _metadata(model, requirements)
    write_json(root / "configs" / "inference.json", inference)
    write_json(root / "configs" / "metadata.json", described)
    shutil.copy(CONFIGS / "logging.conf", root / "configs")
    facts = {"classes": " and ".join(model.classes), "notices": " ".join(model.notices), "side": model.patch_px}
    facts["main"] = model.main_class
    (root / "docs").mkdir()
    (root / "docs" / "README.md").write_text(_CARD.format(mpp=model.mpp, threshold=model.threshold, **facts), "utf-8")

    models = root / "models"
    save_model(model, models / EXPORTED_MODEL)
    save_tensors(model.network.state_dict(), models / "model.pt")
    for weights in model.frozen_weights:
        weights.copy_into(models)
    write_torchscript(model, models / "model.ts", described, inference)
    try:
        write_onnx(model, models / "model.onnx")
    except ModelError as error:
        log.warning("%s The bundle has no model.onnx.", error)
    pairs, planes = (Schema([TensorSpec(np.dtype("float32"), (-1, n, -1, -1))]) for n in (6, len(model.classes)))
    mlflow.pyfunc.save_model(
        str(models / "mlflow"),
        loader_module="macn.networks.pyfunc",
        data_path=str(models / EXPORTED_MODEL),
        code_paths=[str(root / "macn")],
        signature=ModelSignature(pairs, planes),
        input_example=np.zeros((1, 6, *[model.network.size_multiple] * 2), np.float32),
        pip_requirements=requirements,
    )
    for weights in model.frozen_weights:
        weights.copy_into(models / "mlflow" / "data")


def _own_package() -> dict[str, Any]:
    """The keys by which a config finds the bundle's folder. A part that requires `package` can import MACN from it."""
    return {
        "imports": [f"$import {module}" for module in ("inspect", "monai", "pathlib", "sys")],
        "bundle_root": _OWN_FOLDER,
        "package": "$sys.path.insert(0, @bundle_root)",
        "model": _WHOLE_MODEL,
    }


def _inference_config() -> dict[str, Any]:
    """The package's own, but for the network that MONAI's tools get: they script it, which only a trace allows."""
    traced = {"_target_": "torch.jit.load", "f": "$@bundle_root + '/models/model.ts'"}
    config = _requiring_package(ConfigParser.load_config_file(CONFIGS / "inference.yaml"))
    return {**config, **_own_package(), "network_def": traced}


def _requiring_package(node: Any) -> Any:
    if isinstance(node, list):
        return [_requiring_package(child) for child in node]
    if not isinstance(node, dict):
        return node
    children = {key: _requiring_package(child) for key, child in node.items()}
    return {**children, "_requires_": "@package"} if "_target_" in node else children


def _config(run_id: str, function: str, arguments: dict[str, str]) -> dict[str, Any]:
    """Settings of the full configs, which are inside the package, go under `settings`."""
    return {
        **dict.fromkeys(arguments.values()),
        **_own_package(),
        "output_dir": "results",
        "settings": {},
        "loaded": {"_target_": "macn.workflows.models.open_model", "_requires_": "@package", "name": "@model"},
        "network_def": "$@loaded.network",
        "function": {"_target_": f"macn.{function}", "_requires_": "@package", "_mode_": "callable"},
        run_id: [f"$@function({', '.join(f'{name}=@{key}' for name, key in arguments.items())}, **@settings)"],
        "run": f"%{run_id}",
    }


def _metadata(model: Model, requirements: list[str]) -> dict[str, Any]:
    described = json.loads((CONFIGS / "metadata.json").read_bytes())
    described |= {
        f"{key}_version": metadata.version(name) for key, name in (("monai",) * 2, ("numpy",) * 2, ("pytorch", "torch"))
    }
    needed = {Requirement(line).name for line in requirements} - {"monai", "numpy", "torch"}
    described["required_packages_version"] = {name: metadata.version(name) for name in sorted(needed)}
    described["description"] = " ".join([described["description"], *model.notices])
    described["pred_classes"] = f"Logits: background, {', '.join(model.classes)}"
    described["eval_metrics"] = {f"validation_{k}": v for k, v in model.provenance.get("validation", {}).items()}
    data, shape = described["network_data_format"], [model.patch_px] * 2
    data["inputs"]["image"]["spatial_shape"] = shape
    names = {str(i): name for i, name in enumerate(["background", *model.classes])}
    data["outputs"]["pred"] |= {"spatial_shape": shape, "num_channels": len(names), "channel_def": names}
    return described
