"""The review's HTTP server. One event loop handles the requests in turn, so it needs no locks."""

import asyncio
import gc
import os
import secrets
import socket
from typing import Any

from tornado import httpserver, web

from randomnet.errors import InputError, Parameter, format_flag, format_message
from randomnet.review.actions import Action
from randomnet.review.page import PageRenderer
from randomnet.review.session import Session

LOOPBACK_ADDRESS = "127.0.0.1"
_MAX_BODY_BYTES = 100_000
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    # With "no-referrer", a browser would send its own forms with the Origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ReviewServer:
    """Listens on the loopback address from construction. Port 0 selects a free one."""

    def __init__(self, port: int = 0) -> None:
        try:
            self.listener = socket.create_server((LOOPBACK_ADDRESS, port))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise InputError(
                t"Cannot listen on port {port}: {reason}. Leave out {Parameter('port')}, or give "
                t"another."
            ) from None
        self.listener.setblocking(False)
        # In the path rather than a cookie, which every other port of this host would receive.
        self.token = secrets.token_urlsafe(24)
        port = self.listener.getsockname()[1]
        suffix = "" if port == 80 else f":{port}"
        self.hosts = [LOOPBACK_ADDRESS + suffix, "localhost" + suffix]
        self.url = f"http://{self.hosts[0]}/{self.token}/"

    async def serve_session(self, session: Session, renderer: PageRenderer) -> None:
        """Serve until this coroutine is cancelled."""
        arguments = {"server": self, "session": session, "renderer": renderer}
        # The access log would print the token.
        application = web.Application([(r".*", _Handler, arguments)], log_function=lambda _: None)
        server = httpserver.HTTPServer(application, max_body_size=_MAX_BODY_BYTES)
        server.add_socket(self.listener)
        try:
            await asyncio.Event().wait()
        finally:
            server.stop()
            await server.close_all_connections()

    def close(self) -> None:
        self.listener.close()


class _Handler(web.RequestHandler):
    def initialize(self, server: ReviewServer, session: Session, renderer: PageRenderer) -> None:
        self.server, self.session, self.renderer = server, session, renderer

    def set_default_headers(self) -> None:
        for name, value in _RESPONSE_HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        """Reject DNS rebinding by the Host, other sites by the Origin, other users by the token."""
        request = self.request
        if (host := request.headers.get("Host")) not in self.server.hosts:
            raise web.HTTPError(403, f"The Host header must be {' or '.join(self.server.hosts)}.")
        origin = request.headers.get("Origin")
        if origin != f"http://{host}" and (origin is not None or request.method != "GET"):
            raise web.HTTPError(403, "The Origin header must be that of the review's own page.")
        token, separator, self.route = request.path.removeprefix("/").partition("/")
        if not (separator and secrets.compare_digest(token.encode(), self.server.token.encode())):
            raise web.HTTPError(
                403, "The token is missing or wrong. Open the address that the command printed."
            )

    def get(self) -> None:
        if self.route == "":
            self._write_page(self.renderer.render_review())
        elif self.route == "report":
            self._write_page(self.renderer.render_report())
        elif self.route == "edits.jsonl":
            self.set_header("Content-Type", "application/jsonl")
            self.set_header("Content-Disposition", "attachment")
            self.write(self.session.journal.serialize_actions(self.session.history.actions))
        else:
            raise web.HTTPError(404, "There is no such page. Open the address that was printed.")

    def post(self) -> None:
        if self.route:
            raise web.HTTPError(404, "Actions are posted to the review's own address.")
        session = self.session
        try:
            if self._parse_integers("revision") != [session.revision]:
                self.set_status(409)
                message = "That page was out of date, so nothing was changed. This one is current."
                self._write_page(self.renderer.render_review(message))
                return
            match kind := self.get_body_argument("action", ""):
                case "undo":
                    session.undo_action()
                case "save":
                    session.save_outputs()
                case _:
                    rows, numbers = self._parse_integers("row"), self._parse_integers("number")
                    name = self.get_body_argument("name", "")
                    session.apply_action(Action(kind, tuple(rows), name, *numbers[:1]))
        except InputError as error:
            self.set_status(400)
            self._write_page(
                self.renderer.render_review(format_message(error.message, format_flag))
            )
            return
        self.redirect("./", status=303)  # So that a reload does not post again.

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        message = error.get_message() if isinstance(error, web.HTTPError) else None
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(f"Error {status_code}: {message or self._reason}\n")

    def log_exception(self, typ: Any, value: BaseException | None, tb: Any) -> None:
        if not isinstance(value, web.HTTPError):  # The client has been told about those.
            super().log_exception(typ, value, tb)

    def on_finish(self) -> None:
        # A page's sample of the series is large and in a reference cycle, and is freed only here.
        gc.collect(1)

    def _parse_integers(self, name: str) -> list[int]:
        texts = self.get_body_arguments(name)
        if not all(text.isascii() and text.isdecimal() and len(text) < 19 for text in texts):
            raise InputError(f"The field {name} must be a whole number.")
        return list(map(int, texts))

    def _write_page(self, page: str) -> None:
        self.write(page.encode("utf-8", "replace"))  # A file name may hold surrogates.
