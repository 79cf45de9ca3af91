"""Those of MONAI Label's routes that can be served safely."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, FastAPI, Form, UploadFile
from monailabel.endpoints import activelearning, datastore, info, train
from monailabel.endpoints.wsi_infer import ResultType, WSIInput, run_wsi_inference
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from macn.errors import ConfigError
from macn.serving.local import explain_errors

_STORED = {"GET /datastore/", "PUT /datastore/label", *(f"{m} /datastore/image" for m in ("HEAD", "GET", "PUT"))}

_infer = APIRouter(prefix="/infer")


class _Region(WSIInput):
    """With no size, the whole slide is meant. MONAI Label's own routes would take its top-left 2048 px."""

    size: Sequence[int] = (0, 0)


@_infer.post("/wsi/{model}")
def _slide(
    tasks: BackgroundTasks, model: str, image: str, wsi: _Region | None = None, output: ResultType | None = None
) -> Any:
    return run_wsi_inference(tasks, model, image, "", None, wsi or _Region(), output)


@_infer.post("/wsi_v2/{model}")
def _slide_or_upload(
    tasks: BackgroundTasks,
    model: str,
    image: str = "",
    file: UploadFile | None = None,
    wsi: Annotated[str, Form()] = "{}",
    output: ResultType | None = None,
) -> Any:
    try:
        region = _Region(**json.loads(wsi))
    except (ValueError, TypeError) as error:
        raise ConfigError(f"wsi: is not a region in JSON ({error}).") from error
    return run_wsi_inference(tasks, model, image, "", file, region, output)


class _JsonByDefault:
    """QuPath names no content type for its JSON, and FastAPI then takes it for text."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            MutableHeaders(scope=scope).setdefault("content-type", "application/json")
        await self.app(scope, receive, send)


def label_app() -> FastAPI:
    stored = [route for route in datastore.router.routes if {f"{m} {route.path}" for m in route.methods} <= _STORED]
    app = FastAPI(openapi_url=None)
    for router in (info.router, _infer, train.router, activelearning.router, APIRouter(routes=stored)):
        app.include_router(router)
    explain_errors(app)
    app.add_middleware(_JsonByDefault)
    return app
