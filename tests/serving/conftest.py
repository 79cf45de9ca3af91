import numpy as np
import pytest
from shapely import box

from macn.workflows.segmentation import Cohort, list_slides
from macn.workflows.slide_result import SlideAnalyser
from tests.serving.bench import chromium
from tests.tiny import DARK, PINK, dark_model, disc, labelled, on_torch, written


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def new_page(browser):
    """Opens tabs. None may raise an error or ask another machine for anything."""
    context, problems = browser.new_context(viewport={"width": 1300, "height": 900}), []
    local = ("http://127.0.0.1", "file:", "data:", "blob:")
    context.on("request", lambda request: request.url.startswith(local) or problems.append(request.url))
    context.on("weberror", lambda error: problems.append(error.error))
    yield context.new_page
    context.close()
    assert not problems


@pytest.fixture
def segment(tmp_path):
    """Segments a slide with three tracts, whose middles are at x = 150, 450 and 750 and y = 250.

    The first has a duct, the second has a faint one that is only a candidate, and the third has none.
    """

    def segmented(name="a", seed=0, **change):
        path = tmp_path / f"{name}.tiff"
        if not path.exists():
            size = 500 + seed, 900
            rgb = np.where(disc(size, 150, 250, 15)[..., None], DARK, PINK).astype(np.uint8)
            rgb[disc(size, 450, 250, 15)] = (140, 20, 90)
            labelled(written(path, rgb), tract=[box(x, 180, x + 140, 320) for x in (80, 380, 680)])
        jobs = list_slides(path, labels=path.with_suffix(".geojson"))
        return Cohort(jobs, SlideAnalyser(on_torch(dark_model(**change))), tmp_path / "out").run()[0]

    return segmented
