"""Starting the workbench."""

import hashlib
import json
import logging
import secrets
import socket
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fastapi import FastAPI

from macn.errors import ConfigError, MacnError, OutputError
from macn.files import in_private_home, write_json
from macn.results import check_cohort_tables
from macn.results.cohort import read_cohort
from macn.results.folder import FINDINGS
from macn.serving.local import listen, serve_locally
from macn.serving.workbench.desk import Desk
from macn.serving.workbench.routes import VIEWER, workbench_app
from macn.workflows.review import Review, result_folder

log = logging.getLogger(__name__)


def serve(
    results: str | Path,
    slide: str | Path | None = None,
    model: str | None = None,
    port: int = 0,
    browser: bool = True,
    settings: Sequence[str] = (),
) -> None:
    """Serve a cohort, or one slide's result, until Ctrl+C. `settings` are KEY=VALUE, and go to learning."""
    if not VIEWER.exists():
        raise MacnError("The slide viewer is missing from this installation. Install MACN again with pip.")
    results = Path(results).absolute()
    if slide or (results / FINDINGS).exists():
        folder = result_folder(results)
        Review(folder, slide)  # A slide that has moved is better missed here than in the browser.
        desk = Desk(folder.path.parent, model, settings, only=folder.path.name)
    elif results.is_dir() and read_cohort(results):
        desk = Desk(results, model, settings)
    else:
        raise OutputError(f"{results}: holds no result. Give a folder that `macn segment` wrote.")
    check_cohort_tables(desk.out)
    listener, secret = _address_of_last_time(results, port)
    # Other users of this machine can reach loopback too, but can't guess the address.
    root = FastAPI(openapi_url=None)
    root.mount(f"/{secret}", workbench_app(desk))

    def ready(address: str) -> None:
        print(f"The workbench is at {address}/{secret}/ and ends with Ctrl+C.", flush=True)
        if browser:
            webbrowser.open(f"{address}/{secret}/")

    with desk:
        serve_locally(root, listener, ready)


def _address_of_last_time(results: Path, port: int) -> tuple[socket.socket, str]:
    """The same port and secret as before, if they can be had, so that a tab that was left open goes on working."""
    remembered, note = {"port": 0, "secret": secrets.token_urlsafe(12)}, None
    with suppress(OSError, ValueError):
        note = in_private_home("addresses") / f"{hashlib.sha256(bytes(results.resolve())).hexdigest()[:24]}.json"
        remembered = json.loads(note.read_bytes())
    try:
        listener = listen(port or int(str(remembered["port"])))
    except ConfigError:
        if port:
            raise
        # Whatever holds the port may have been sent the secret by an old tab.
        listener, remembered = listen(0), {"secret": secrets.token_urlsafe(12)}
    if note:
        with suppress(OSError):
            write_json(note, {"port": listener.getsockname()[1], "secret": remembered["secret"]})
    return listener, str(remembered["secret"])
