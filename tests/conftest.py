import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public slides and label files, which are not part of the project."""
    if "MACN_TEST_DATA" not in os.environ:
        pytest.skip("MACN_TEST_DATA is not set")
    return Path(os.environ["MACN_TEST_DATA"])


@pytest.fixture(scope="session", autouse=True)
def own_store(tmp_path_factory):
    """Runs are tracked in a folder of the tests', with a space in its name, never in the user's store."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MACN_HOME", str(tmp_path_factory.mktemp("macn home")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Four tiny synthetic biopsies: two to train on, one to validate and one to test."""
    from macn.phantom import BiopsyPlan, write_biopsy

    folder = tmp_path_factory.mktemp("biopsies")
    rows = ["slide,annotations,split"]
    for seed, split in enumerate(["train", "train", "val", "test"]):
        write_biopsy(folder, f"b{seed}", seed, BiopsyPlan(length_mm=0.7, width_mm=0.35, tracts=2, central_veins=0))
        rows.append(f"b{seed}.tiff,b{seed}.geojson,{split}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


@pytest.fixture(scope="session")
def trained(manifest, tmp_path_factory):
    """The file of a very small MACN that has really been trained on them."""
    import macn
    from tests.tiny import TINY

    return macn.train(manifest, tmp_path_factory.mktemp("trained"), TINY, epochs=2, steps_per_epoch=100)


@pytest.fixture(scope="session")
def frozen_settings(tmp_path_factory):
    """Settings that shrink the `fast` preset to seconds. Its encoder is a tiny transformer, from a file."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    weights = tmp_path_factory.mktemp("encoder") / "tiny.safetensors"
    save_file(timm.create_model("test_vit").state_dict(), weights)
    encoders = {"encoder": "test_vit", "encoder_weights": weights, "tract_encoder": "test_vit"}
    return {
        **encoders,
        "tract_encoder_weights": weights,
        "mpp": 1.0,
        "patch_px": 64,
        "tile_px": 64,
        "halo_px": 8,
        "tract_mpp": 2.5,
        "pairs_per_slide": 100,
        "tract_pairs_per_slide": 30,
        "steps_per_epoch": 3,
        "batch_size": 8,
        "learning_rate": 0.01,
        "augmentations": [],
        "tract_dataset#augmentations": [],
        "structures": None,
        "class_rules": {},
    }


@pytest.fixture(scope="session")
def two_stages(manifest, frozen_settings, tmp_path_factory):
    """The file of a very small model of the `fast` preset that has really been trained."""
    import macn

    return macn.train(manifest, tmp_path_factory.mktemp("two stages"), **{**frozen_settings, "steps_per_epoch": 150})
