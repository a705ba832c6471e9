"""The page's web server. Only this machine can reach it, and only a browser that was given its address."""

import logging
import re
import secrets
import socket
from collections import defaultdict
from typing import Any

from flask import Flask, Response, abort, jsonify, render_template, request
from werkzeug.serving import BaseWSGIServer, make_server

from tfr_dist.errors import InputError, TFRError, explain
from tfr_dist.labels.reading import DoubtfulLabelError
from tfr_dist.labels.spelling import nearest
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.tab import Tab

HOST = "127.0.0.1"
# With any port, since a forwarded one may differ from the server's.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
TOKEN_HEADER, TAB_HEADER = "X-Token", "X-Tab"
POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
MOST_REQUEST_BYTES = 10_000


def serve(desk: Desk, port: int) -> tuple[BaseWSGIServer, str]:
    """A server that is listening, and the address to open. Port 0 takes a free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} ({error.strerror}). Choose another `port`."
        ) from error
    with listener:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        # Its log of requests would show the token.
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server(HOST, port, make_app(desk, token), threaded=True, fd=listener.fileno())
    return server, f"http://{HOST}:{port}/?token={token}"


def make_app(desk: Desk, token: str) -> Flask:
    app = Flask(__name__, static_folder=None, template_folder=".")
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    nonce, tabs = secrets.token_urlsafe(16), defaultdict[str, Tab](lambda: Tab(desk))

    def tab() -> Tab:
        return tabs[request.headers.get(TAB_HEADER, "")]

    @app.before_request
    def admit() -> None:
        # Another site's page may send requests here, or have its own name resolve to this machine.
        host = request.headers.get("Host", "")
        if (
            not OWN_HOST.fullmatch(host)
            or request.headers.get("Origin", f"http://{host}") != f"http://{host}"
        ):
            abort(403, "This page answers only to its own address.")
        given = request.args.get("token") if request.path == "/" else request.headers.get(TOKEN_HEADER)
        if not secrets.compare_digest((given or "").encode(), token.encode()):
            abort(403, "Open the whole address that tfr review printed, with its token.")

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(
            {
                "Content-Security-Policy": POLICY.format(nonce=nonce),
                "Referrer-Policy": "same-origin",
                "Cache-Control": "no-store",
                "X-Content-Type-Options": "nosniff",
            }
        )
        return response

    for kind in (TFRError, OSError, MemoryError):
        app.register_error_handler(kind, lambda error: (jsonify(error=explain(error)), 409))

    @app.get("/")
    def page() -> str:
        return render_template("page.html", nonce=nonce)

    @app.get("/state")
    def state() -> dict[str, Any]:
        return tab().state()

    @app.get("/progress")
    def progress() -> dict[str, Any]:
        return desk.progress()

    @app.get("/why/<int:row>")
    def why(row: int) -> dict[str, Any]:
        return tab().why(row)

    @app.post("/answer/<int:row>")
    def answer(row: int) -> dict[str, Any]:
        given = request.get_json()
        if (
            not isinstance(given, dict)
            or given.get("label") is None
            or not isinstance(given.get("confirmed", []), list)
        ):
            abort(400, "An answer needs a label.")
        try:
            tab().answer(row, given["label"], given.get("confirmed", []))
        except DoubtfulLabelError as error:
            meant = nearest(error.label, map(str, desk.state.targets.outputs))
            return {"query": {"label": error.label, "doubt": error.doubt, "meant": meant}}
        return tab().state()

    @app.post("/skip/<int:row>")
    def skip(row: int) -> dict[str, Any]:
        tab().answer(row, None)
        return tab().state()

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        tab().undo()
        return tab().state()

    @app.post("/mix/<mix>")
    def choose(mix: str) -> dict[str, Any]:
        tab().choose(mix)
        return tab().state()

    @app.post("/save")
    def save() -> dict[str, Any]:
        return {"files": desk.save()["files"]}

    return app
