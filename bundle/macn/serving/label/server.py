"""Starting MONAI Label with the MACN app, and with only the routes that it can serve safely."""

import json
import logging
import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, FastAPI
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from macn.errors import ConfigError, MacnError
from macn.files import exclusive
from macn.serving.local import explain_errors, serve_locally

log = logging.getLogger(__name__)

_DATASTORE_ROUTES = {
    "GET /datastore/",
    "PUT /datastore/label",
    *(f"{m} /datastore/image" for m in ("HEAD", "GET", "PUT")),
}


class _JsonByDefault:
    """QuPath names no content type for its JSON, and FastAPI then takes it for text."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            MutableHeaders(scope=scope).setdefault("content-type", "application/json")
        await self.app(scope, receive, send)


def serve(slides: Path, model: str, port: int = 8000, mpp: float | None = None, work: Path | None = None) -> None:
    """Serve until Ctrl+C. Labels and fine-tuned models go to `work`, by default the folder `macn` among the slides."""
    if find_spec("monailabel") is None:
        raise MacnError("MONAI Label is not installed. Run `macn install-server` once.")
    if not slides.is_dir():
        raise ConfigError(f"{slides}: is not a folder. Give the folder that holds the slides.")
    work = (work or slides / "macn").resolve()
    with exclusive(work), tempfile.TemporaryDirectory(prefix="macn-uploads-") as uploads:
        # MONAI Label passes an upload on as the path of a temporary file. No other path may pass for one.
        tempfile.tempdir = uploads
        # Its settings are read on import, here and in the process that it starts for training.
        os.environ.update(
            MONAI_LABEL_APP_DIR=str(Path(__file__).parent),
            MONAI_LABEL_STUDIES=str(slides.resolve()),
            MONAI_LABEL_APP_CONF=json.dumps({"model": model, "mpp": mpp, "work": str(work), "uploads": uploads}),
            MONAI_LABEL_SESSIONS="false",
            MONAI_LABEL_AUTO_UPDATE_SCORING="false",
            PYTHONPATH=os.environ.get("PYTHONPATH", str(Path(__file__).parents[3])),
        )
        from monailabel.endpoints import activelearning, datastore, info, train, wsi_infer
        from monailabel.interfaces.utils.app import app_instance

        app_instance().start()
        logging.getLogger("task_train").setLevel(logging.INFO)
        stored = [r for r in datastore.router.routes if {f"{m} {r.path}" for m in r.methods} <= _DATASTORE_ROUTES]
        app = FastAPI(openapi_url=None)
        for router in (info.router, wsi_infer.router, train.router, activelearning.router, APIRouter(routes=stored)):
            app.include_router(router)
        explain_errors(app)
        app.add_middleware(_JsonByDefault)
        try:
            serve_locally(
                app, port, lambda address: print(f"MONAI Label is at {address}. End with Ctrl+C.", flush=True)
            )
        finally:
            train.stop()
