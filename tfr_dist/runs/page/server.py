"""The page's web server. Only this machine can reach it, and only a browser that was given its address."""

import logging
import secrets
import socket
from typing import Any

from flask import Flask, Response, abort, jsonify, render_template, request
from werkzeug.serving import BaseWSGIServer, make_server

from tfr_dist.data.checked import DoubtfulLabelError
from tfr_dist.errors import InputError, TFRError, explain
from tfr_dist.runs.page.desk import Desk

HOST = "127.0.0.1"
TOKEN_HEADER = "X-Token"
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
        server = make_server(HOST, port, make_app(desk, port, token), threaded=True, fd=listener.fileno())
    return server, f"http://{HOST}:{port}/?token={token}"


def make_app(desk: Desk, port: int, token: str) -> Flask:
    app = Flask(__name__, static_folder=None, template_folder=".")
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    hosts, nonce = {f"{HOST}:{port}", f"localhost:{port}"}, secrets.token_urlsafe(16)

    @app.before_request
    def admit() -> None:
        # Another site's page may send requests here, or have its own name resolve to this machine.
        host = request.headers.get("Host")
        if host not in hosts or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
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
        return desk.state()

    @app.get("/progress")
    def progress() -> dict[str, Any]:
        return desk.progress()

    @app.get("/why/<int:row>")
    def why(row: int) -> dict[str, Any]:
        return desk.why(row)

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
            desk.answer(row, given["label"], given.get("confirmed", []))
        except DoubtfulLabelError as error:
            return {"query": {"label": error.label, "doubt": error.doubt}}
        return desk.state()

    @app.post("/skip/<int:row>")
    def skip(row: int) -> dict[str, Any]:
        desk.answer(row, None)
        return desk.state()

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        desk.undo()
        return desk.state()

    @app.post("/mix/<mix>")
    def choose(mix: str) -> dict[str, Any]:
        desk.choose(mix)
        return desk.state()

    @app.post("/save")
    def save() -> dict[str, Any]:
        return {"files": desk.save()["files"]}

    return app
