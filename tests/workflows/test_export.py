import json

import numpy as np
import onnxruntime
import pytest
import torch

import macn
from macn.errors import OutputError
from macn.files import sha256
from macn.networks import class_logits, load_model
from macn.workflows.models import open_model
from tests.tiny import python

# Runs in a process that can't see the installed package.
USE = """
import sys
from importlib.util import find_spec
from pathlib import Path

bundle, slide = map(Path, sys.argv[1:])
sys.path = [entry for entry in sys.path if not Path(entry, "macn").exists()]
assert find_spec("macn") is None
import mlflow.pyfunc, numpy, torch
from monai.bundle import ckpt_export, create_workflow, load, run, verify_net_in_out

pairs = numpy.load("pairs.npy")
with torch.no_grad():
    numpy.save("loaded.npy", load(bundle.name, bundle_dir=bundle.parent, device="cpu").eval()(torch.tensor(pairs)))
assert Path(sys.modules["macn"].__file__).parent == bundle / "macn"
configs = {"config_file": str(bundle / "configs/inference.json"), "meta_file": str(bundle / "configs/metadata.json")}
verify_net_in_out("network_def", device="cpu", **configs)
ckpt_export("network_def", "again.ts", str(bundle / "models/model.pt"), bundle_root=str(bundle), **configs)
scripted, described, _ = load(bundle.name, bundle_dir=bundle.parent, device="cpu", load_ts_module=True)
assert described["name"] == "MACN" and {"shapely", "timm", "mlflow"} < described["required_packages_version"].keys()
assert create_workflow(workflow_type="inference", slides=str(slide), **configs).check_properties() == []
run("inference", slides=str(slide), output_dir="results", **configs)
numpy.save("pyfunc.npy", mlflow.pyfunc.load_model(str(bundle / "models/mlflow")).predict(pairs))
"""


def test_a_moved_bundle_works_without_the_package(manifest, trained, tmp_path):
    bundle = macn.export(trained, tmp_path / "first").rename(tmp_path / "my bundle")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    pairs, slide = np.random.default_rng(0).uniform(0, 255, (5, 6, 64, 64)).astype("f"), manifest.with_name("b3.tiff")
    np.save(elsewhere / "pairs.npy", pairs)
    done = python("-c", USE, bundle, slide, cwd=elsewhere)
    assert done.returncode == 0, done.stderr

    with torch.no_grad():
        logits = load_model(trained).network(torch.tensor(pairs))
        scripted = torch.jit.load(bundle / "models" / "model.ts")(torch.tensor(pairs))
    (from_onnx,) = onnxruntime.InferenceSession(bundle / "models" / "model.onnx").run(None, {"pairs": pairs})
    with torch.no_grad():
        exported_again = torch.jit.load(elsewhere / "again.ts")(torch.tensor(pairs))
    for output in (np.load(elsewhere / "loaded.npy"), scripted, exported_again, from_onnx):
        np.testing.assert_allclose(output, logits, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(np.load(elsewhere / "pyfunc.npy"), class_logits(logits).sigmoid(), atol=1e-4)
    (own,) = macn.segment(slide, trained, tmp_path / "own")
    assert sha256(elsewhere / "results" / "b3" / "mask.tiff") == sha256(own / "mask.tiff")
    described = json.loads((bundle / "configs" / "metadata.json").read_text())["network_data_format"]
    assert described["inputs"]["image"]["spatial_shape"] == [64, 64]
    for name in (bundle, bundle / "models", bundle / "models" / "model.pt"):
        assert open_model(name).sha256 == sha256(bundle / "models" / "macn.pt")
    with pytest.raises(OutputError, match="not empty"):
        macn.export(trained, bundle)
