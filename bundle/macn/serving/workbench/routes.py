"""The workbench's routes. A case is named by its folder, and `second` asks for the second reader's reading."""

import math
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool

from macn.annotations import ANNOTATION_SUFFIXES, limits
from macn.errors import AnnotationError, ConfigError
from macn.files import write_csv
from macn.report import render
from macn.report.cohort import PATIENT_COLUMNS, patient_rows, share_figure
from macn.report.pictures import View, encode_jpeg
from macn.results.cohort import COHORT
from macn.serving.local import explain_errors
from macn.serving.workbench.actions import Action, carry_out
from macn.serving.workbench.desk import Desk
from macn.serving.workbench.study import listed_cases, readers_agreement
from macn.workflows.publishing import THUMBNAIL, publish_cohort
from macn.workflows.review import usual_reader

STATIC = Path(__file__).with_name("static")
VIEWER = STATIC / "vendor" / "openseadragon.min.js"
TILE_PX = 512
_PICTURE_UM, _PICTURE_PX = 200, 400

# The page can ask for nothing from anywhere else.
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:",
    "Referrer-Policy": "no-referrer",
}
_NOT_STORED = {"Cache-Control": "no-store"}


def workbench_app(desk: Desk) -> FastAPI:
    app = FastAPI(openapi_url=None)
    explain_errors(app)

    @app.middleware("http")
    async def check_before_reuse(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        """The address stays the same when MACN is upgraded, so a browser must not keep old scripts."""
        response = await answer(request)
        response.headers.setdefault("Cache-Control", "no-cache")
        return response

    @app.get("/")
    def page() -> Response:
        return FileResponse(STATIC / "index.html", headers=_PAGE_HEADERS)

    @app.get("/common.css")
    def shared_styles() -> Response:
        return Response(render("common.css"), media_type="text/css")

    @app.get("/static/scale.js")
    def shared_script() -> Response:
        return Response(render("scale.js"), media_type="text/javascript")

    app.mount("/static", StaticFiles(directory=STATIC))
    _add_cohort_routes(app, desk)
    _add_case_routes(app, desk)
    return app


def _add_cohort_routes(app: FastAPI, desk: Desk) -> None:
    def rows() -> list[dict[str, Any]]:
        desk.publish()
        return [case.row for case in desk.cases()]

    @app.get("/cases")
    def cases(second: bool = False) -> Response:
        desk.publish()
        listed = listed_cases(desk.cases(), second)
        return JSONResponse({"name": desk.out.name, "only": desk.only, "reader": usual_reader(), "cases": listed})

    @app.get("/study")
    def study() -> Response:
        return JSONResponse({"patients": patient_rows(rows()), "agreement": readers_agreement(desk.cases())})

    @app.get("/shares.svg")
    def figure() -> Response:
        return Response(share_figure(rows()), media_type="image/svg+xml", headers=_NOT_STORED)

    @app.get("/cohort.csv")
    def case_table() -> Response:
        desk.publish()
        publish_cohort(desk.out)
        return FileResponse(desk.out / COHORT, headers=_NOT_STORED)

    @app.get("/patients.csv")
    def patient_table() -> Response:
        with tempfile.TemporaryDirectory() as folder:
            write_csv(path := Path(folder) / "patients.csv", PATIENT_COLUMNS, patient_rows(rows()))
            return Response(path.read_bytes(), media_type="text/csv", headers=_NOT_STORED)

    @app.get("/learning")
    def learning() -> Response:
        return JSONResponse(desk.lessons.status)

    @app.post("/learning")
    def learn() -> Response:
        desk.publish()
        desk.lessons.start()
        return JSONResponse(desk.lessons.status)


def _add_case_routes(app: FastAPI, desk: Desk) -> None:
    @app.get("/case")
    def whole_case(case: str, second: bool = False) -> Response:
        answer = JSONResponse(desk.case(case, second).whole())
        desk.warm_up(case, second)
        return answer

    @app.get("/revision")
    def revision(case: str, second: bool = False) -> Response:
        review = desk.case(case, second).review
        review.refresh()
        return JSONResponse(review.revision)

    @app.post("/action")
    def act(case: str, action: Action, second: bool = False) -> Response:
        opened = desk.case(case, second)
        outliner = desk.outliner(case) if action.kind == "click" else None
        answer = opened.after(partial(carry_out, action, opened.review, outliner), action.seen)
        desk.changed(case)
        return JSONResponse(opened.whole() if action.kind == "use_section" else answer)

    @app.post("/labels")
    async def take_labels(request: Request, case: str, name: str, who: str = "", second: bool = False) -> Response:
        suffix = next((suffix for suffix in ANNOTATION_SUFFIXES if name.lower().endswith(suffix)), None)
        if suffix is None or int(request.headers.get("content-length", limits.MAX_BYTES + 1)) > limits.MAX_BYTES:
            raise AnnotationError(f"{name}: is no label file, or is too large. In QuPath, export objects as GeoJSON.")
        content = await request.body()

        def take() -> dict[str, Any]:
            opened = desk.case(case, second)
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder) / f"labels{suffix}").write_bytes(content)
                opened.review.take_file(path, who or None)
            desk.changed(case)
            return {**opened.whole(), "id": opened.review.reading.history[-1].id}

        return JSONResponse(await run_in_threadpool(take))

    @app.get("/collagen")
    def collagen(case: str, second: bool = False) -> Response:
        return JSONResponse(desk.case(case, second).collagen())

    @app.get("/tile")
    def tile(
        case: str, shrink: Annotated[int, Query(ge=1, le=1 << 20)], x: int, y: int, second: bool = False
    ) -> Response:
        """The tile in column `x` and row `y` of the slide when it is `shrink` times smaller."""
        slide, side = desk.case(case, second).review.slide, TILE_PX * shrink
        left, top = x * side, y * side
        if not (0 <= left < slide.width and 0 <= top < slide.height):
            raise ConfigError("That tile is outside the slide.")
        width, height = (math.ceil(min(side, rest) / shrink) for rest in (slide.width - left, slide.height - top))
        jpeg = encode_jpeg(slide.read(left, top, width, height, slide.mpp * shrink))
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    @app.get("/picture")
    def picture(case: str, name: str, second: bool = False) -> Response:
        review = desk.case(case, second).review
        if name not in review.assessment.items:
            raise ConfigError(f"There is no object '{name}' on this slide.")
        view = View.around(review.assessment.items[name].shape.geometry, _PICTURE_UM / review.slide.mpp, room=1.5)
        return Response(view.jpeg(review.slide, _PICTURE_PX), media_type="image/jpeg", headers=_NOT_STORED)

    @app.get("/thumbnail")
    def thumbnail(case: str) -> Response:
        path = desk.folder(case).path / THUMBNAIL
        return FileResponse(path) if path.exists() else Response(status_code=204)

    @app.get("/report")
    def report(case: str) -> Response:
        desk.changed(desk.folder(case).path.name)
        desk.publish()
        return HTMLResponse((desk.folder(case).path / "report.html").read_bytes(), headers=_NOT_STORED)
