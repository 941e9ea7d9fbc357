import asyncio
import http.client
import threading
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
import polars as pl
import pytest

from randomnet import SeriesCollection
from randomnet.pipeline import fit_model
from randomnet.review.history import History
from randomnet.review.journal import Header, Journal
from randomnet.review.page import PageRenderer
from randomnet.review.server import ReviewServer
from randomnet.review.session import Session
from tests.shapes import make_clusters

MARKUP = '</script><img src=x onerror=alert(1)>"{{ 7 * 7 }}&amp;'


class Response(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage


class Client(NamedTuple):
    url: str
    session: Session | None = None

    def send_request(self, route="", fields=None, *, path=None, method=None, **headers):
        """Send a GET, or a POST of ``fields``. A header that is None is omitted."""
        address = urlsplit(self.url)
        defaults = {
            "Origin": f"http://{address.netloc}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        headers = {
            name: value for name, value in ((defaults if fields else {}) | headers).items() if value
        }
        connection = http.client.HTTPConnection(address.netloc, timeout=60)
        body = urlencode(fields, doseq=True) if fields else None
        connection.request(
            method or ("POST" if fields else "GET"), path or address.path + route, body, headers
        )
        response = connection.getresponse()
        result = Response(response.status, response.read().decode(), response.headers)
        connection.close()
        return result

    def post_action(self, action, **fields):
        return self.send_request(
            fields={"revision": self.session.revision, "action": action} | fields
        )


@pytest.fixture(scope="session")
def meters():
    """Three shapes of 20 series each at two levels, and an empty series. The ids hold markup."""
    series, _ = make_clusters([20, 20, 20], length=32)
    series = np.vstack([series + 3 * (np.arange(60) % 2)[:, None], np.full(32, np.nan)])
    ids = pl.DataFrame({"id": [f"{MARKUP} #{row}" for row in range(len(series))]})
    data = SeriesCollection(series[:, None], ids, attributes=pl.DataFrame({MARKUP: [MARKUP] * 61}))
    return data, fit_model(data, 3, n_jobs=1)


@pytest.fixture
def client(meters, tmp_path):
    """A client of a new review, whose server runs in a thread."""
    data, clustering = meters
    journal = Journal(tmp_path / "edits.jsonl", Header(), data)
    session = Session(
        History(data, clustering, 1), journal, tmp_path / "labels.csv", tmp_path / "model.npz"
    )
    server, loop = ReviewServer(), asyncio.new_event_loop()
    task = loop.create_task(server.serve_session(session, PageRenderer(session)))

    def run_server():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run_server)
    thread.start()
    yield Client(server.url, session)
    loop.call_soon_threadsafe(task.cancel)
    thread.join()
    loop.close()
    server.close()
