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
