import pickle
import zipfile
from pathlib import Path

import pytest
import torch

from macn.errors import ModelError
from macn.networks import MACN, Model, load_model, save_model


@pytest.fixture
def saved(tmp_path):
    network = MACN(2, "resnet10t", False, {"out_indices": [0, 1, 2]}, width=8, rates=[1]).eval()
    model = Model(network, ["Bile duct", "Portal tract"], 0.5, 64, 128, 16).with_threshold(0.4)
    save_model(model, tmp_path / "model.pt")
    return model, tmp_path / "model.pt"


def changed(path, change):
    content = torch.load(path, weights_only=True)
    change(content)
    torch.save(content, path)
    return path


def test_a_model_describes_itself(saved):
    model, path = saved
    loaded, pairs = load_model(path), 255 * torch.rand(1, 6, 64, 64)
    assert {**loaded.describe(), "sha256": None} == model.describe()
    torch.testing.assert_close(loaded.network(pairs), model.network(pairs))


def test_a_model_saved_on_a_gpu_loads_without_one(saved, tmp_path):
    with zipfile.ZipFile(saved[1]) as source, zipfile.ZipFile(tmp_path / "gpu.pt", "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("data.pkl"):
                assert b"X\x03\x00\x00\x00cpu" in data
                data = data.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0")
            target.writestr(name, data)
    assert next(load_model(tmp_path / "gpu.pt").network.parameters()).device.type == "cpu"


@pytest.mark.parametrize("dump", [torch.save, lambda content, path: path.write_bytes(pickle.dumps(content, 2))])
def test_a_file_cannot_run_code(tmp_path, dump):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    dump({"format_version": 1, "model": Touch()}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="was not loaded"):
        load_model(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(format_version=3), "newer MACN"),
        (lambda c: c["network"].update(name="os.system"), "not a MACN model"),
        (lambda c: c["network"]["arguments"].update(encoder_options={"checkpoint_path": "x"}), "another file"),
        (lambda c: c["model"].popitem(), "not a MACN model"),
    ],
)
def test_unusable_files_are_refused(saved, change, message):
    with pytest.raises(ModelError, match=message):
        load_model(changed(saved[1], change))


def test_half_a_file_is_refused(saved):
    saved[1].write_bytes(saved[1].read_bytes()[:5000])
    with pytest.raises(ModelError, match="damaged"):
        load_model(saved[1])
