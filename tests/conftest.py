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
