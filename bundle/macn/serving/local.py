"""Serving patient data to this machine's own user, and to no web page that they happen to have open."""

import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from macn.errors import ConfigError, ConflictError, MacnError

log = logging.getLogger(__name__)

_LOOPBACK = ("127.0.0.1", "localhost")


class SameOriginOnly:
    """Refuses requests that another site's page makes, directly or by pointing its own name at this machine."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            own = f"http://{headers.get('host', '')}"
            if (
                urlsplit(own).hostname not in _LOOPBACK
                or headers.get("origin", own) != own
                or headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
            ):
                app = JSONResponse({"detail": "Requests from other origins are refused."}, 403)
        await app(scope, receive, send)


def explain_errors(app: FastAPI) -> None:
    """Errors that a user can mend go to the client and to the terminal, as QuPath shows only the status code."""

    @app.exception_handler(MacnError)
    def refuse(_: Request, error: MacnError) -> JSONResponse:
        log.warning("Refused: %s", error)
        return JSONResponse({"detail": str(error)}, 409 if isinstance(error, ConflictError) else 400)


def listen(port: int) -> socket.socket:
    """On loopback. Port 0 takes any free one."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Port {port} can't be used ({error}). Choose another with --port.") from error


def serve_locally(app: ASGIApp, listener: socket.socket, ready: Callable[[str], None]) -> None:
    """Serve until Ctrl+C. `ready` gets the address."""
    # Without it, each answer on a connection that is kept open would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, suppress(KeyboardInterrupt):
        # Being asked to end, or losing the terminal, is handled like Ctrl+C, so that the caller can finish writing.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, _end_once)
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = uvicorn.Config(SameOriginOnly(app), log_config=None, access_log=False, ws="none")
        uvicorn.Server(config).run([listener])


def _end_once(*_: object) -> None:
    """A terminal that closes sends its signal more than once."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.raise_signal(signal.SIGTERM)
