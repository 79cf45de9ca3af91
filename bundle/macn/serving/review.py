"""The server behind the review page."""

import logging
import secrets
import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response

from macn.analysis.review import Item
from macn.report import render
from macn.report.pictures import Outlines, View
from macn.serving.local import explain_errors, serve_locally
from macn.workflows.review import Review, result_folder

log = logging.getLogger(__name__)

_SIDE_PX = 768
_DETAIL_UM = {"duct": 100, "tract": 200}


def review(result: str | Path, slide: str | Path | None = None, port: int = 0, browser: bool = True) -> None:
    """Serve the review of one slide's result until Ctrl+C, then update its files."""
    folder = result_folder(result)
    session = Review(folder, slide)
    session.publish()
    # Other users of this machine can reach loopback too, but can't guess the address.
    root, secret = FastAPI(openapi_url=None), secrets.token_urlsafe(12)
    root.mount(f"/{secret}", review_app(session))

    def ready(address: str) -> None:
        print(f"Review at {address}/{secret}/ and end with Ctrl+C.", flush=True)
        if browser:
            webbrowser.open(f"{address}/{secret}/")

    try:
        serve_locally(root, port, ready)
    finally:
        session.publish()
    log.info("Updated %s.", folder.path / "report.html")


def review_app(session: Review) -> FastAPI:
    app, slide = FastAPI(openapi_url=None), session.slide
    explain_errors(app)

    def state(**more: Any) -> Response:
        assessment = session.assessment
        queue = [{"name": item.name, "kind": item.kind, "verdict": item.verdict} for item in assessment.queue()]
        return JSONResponse(
            {"measurements": asdict(assessment.measurements), "statement": assessment.statement, "queue": queue, **more}
        )

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(
            render("review.html", name=slide.path.name, mpp=slide.mpp, notices=session.provenance["notices"])
        )

    @app.get("/state")
    def counts() -> Response:
        return state()

    @app.get("/item")
    def item(name: str) -> Response:
        found, outlines = session.item(name), Outlines(session.findings, session.assessment)
        detail = View.around(found.shape.geometry, _DETAIL_UM[found.kind] / slide.mpp)
        views = [
            asdict(view)
            | {"url": f"picture?x={view.x}&y={view.y}&side={view.width}"}
            | {"outlines": outlines.within(view, 0.7 / slide.mpp, ["bridge"])}
            for view in (detail, View.around(detail.box, 0, room=3))
        ]
        facts = _facts(found, session)
        return JSONResponse(
            {"name": name, "kind": found.kind, "verdict": found.verdict, "facts": facts, "views": views}
        )

    @app.get("/picture")
    def picture(
        x: int, y: int, side: Annotated[int, Query(gt=0, le=4 * max(slide.width, slide.height, 2000))]
    ) -> Response:
        jpeg = View(x, y, side, side).jpeg(slide, _SIDE_PX)
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    @app.post("/decide")
    def decide(name: Annotated[str, Body()], verdict: Annotated[str, Body()]) -> Response:
        session.decide(name, verdict)
        return state()

    @app.post("/add")
    def add(x: Annotated[float, Body()], y: Annotated[float, Body()], radius_um: Annotated[float, Body()]) -> Response:
        session.add(x, y, radius_um)
        return state()

    @app.post("/undo")
    def undo() -> Response:
        return state(undone=session.undo())

    @app.get("/report.html")
    def report() -> Response:
        session.publish()
        return FileResponse(session.folder.path / "report.html", headers={"Cache-Control": "no-store"})

    return app


def _facts(item: Item, session: Review) -> str:
    measured, assessment = item.shape.measurements, session.assessment
    facts = [f"{item.kind.capitalize()} {item.name}"]
    if "confidence" in measured:
        facts.append(f"confidence {measured['confidence']:.2f}")
    if item.kind == "duct":
        facts.append(f"{measured['short_diameter_um']:.0f} µm across")
        facts += [f"in {assessment.tract_of[item.name]}"] if item.name in assessment.tract_of else []
    return " · ".join(facts + [tract.reason for tract in assessment.tracts if tract.item is item and tract.reason])
