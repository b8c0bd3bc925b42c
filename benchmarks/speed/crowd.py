"""A load test of the Try on routes. The visitors are HTTP clients, since twenty browsers would occupy both cores."""

import itertools
import json
import math
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import psutil

from benchmarks.baseline import print_result
from benchmarks.harness import RunningApp, running_app
from eyebase.images.image_files import Pixels, decode_to_srgb, encode_image
from glasses.arrays import FloatArray

VISITOR_COUNT = 20
DURATION_SECONDS = 300
SHORT_VISIT_COUNT = 500
OVERFLOW_VISITOR_COUNT = 120  # more than the session store holds
_MAX_IN_FLIGHT = 5  # as in the page
_REFRESH_RATE_HZ = 60
_CLEANUP_WAIT_SECONDS = 12  # longer than the server's cleanup interval


class VisitorResponse(NamedTuple):
    status: int
    metadata: dict[str, Any]
    body: bytes


class VisitorClient:
    """One HTTP connection to the Try on routes."""

    def __init__(self, url: str, visitor_secret: str | None = None) -> None:
        """`visitor_secret` is the cookie that the page sets: 32 hexadecimal digits. The default is a new visitor."""
        self.visitor_secret = visitor_secret or secrets.token_hex(16)
        self._connection = HTTPConnection(url.removeprefix("http://"), timeout=120)

    def post(self, path: str, body: bytes | str) -> VisitorResponse:
        self._connection.request("POST", f"/tryon/{path}", body, {"Cookie": f"eyeforge-owner={self.visitor_secret}"})
        response = self._connection.getresponse()
        return VisitorResponse(response.status, json.loads(response.getheader("X-About", "{}")), response.read())

    def upload_photo(self, photo: bytes) -> str:
        """Return the new session's token."""
        return self.post("photo", photo).metadata["token"]

    def render_design(self, token: str, size: float = 0.0, serial: int = 0) -> VisitorResponse:
        return self.post("draw", json.dumps({"token": token, "serial": serial, "design": {"controls": {"size": size}}}))


class LoadTestResult(NamedTuple):
    rates: list[float]  # images a second, for each visitor
    max_gap_seconds: float  # between two images of one visitor
    error_count: int
    wrong_photo_count: int  # images rendered on another visitor's photo


def create_tinted_photos(image: Pixels, count: int) -> list[bytes]:
    """Return `count` JPEGs of `image`, each with a colour cast that identifies its renders."""
    gains = itertools.islice(itertools.product((1.0, 0.85, 0.7), repeat=3), count)
    return [encode_image((image * gain).astype(np.uint8), ".jpg") for gain in gains]


def _compute_mean_colour(jpeg: bytes) -> FloatArray:
    return np.array(cv2.mean(np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_COLOR_8))))


def run_load_test(url: str, photos: list[bytes], seconds: float) -> LoadTestResult:
    """Simulate one visitor for each of `photos`, all dragging a slider for `seconds`."""
    clients = [VisitorClient(url) for _ in photos]
    tokens = [client.upload_photo(photo) for client, photo in zip(clients, photos, strict=True)]
    colours = np.array([_compute_mean_colour(VisitorClient(url).render_design(token).body) for token in tokens])
    serials = itertools.count(1)
    start = time.monotonic()
    arrival_times: list[list[float]] = [[] for _ in tokens]

    def drag_slider(visitor_index: int, connection_index: int) -> tuple[int, int]:
        client = VisitorClient(url, clients[visitor_index].visitor_secret)
        error_count = wrong_photo_count = 0
        while (elapsed := time.monotonic() - start) < seconds:
            # A visitor sends at most one request for each display frame.
            time.sleep((connection_index / _REFRESH_RATE_HZ - elapsed) % (_MAX_IN_FLIGHT / _REFRESH_RATE_HZ))
            response = client.render_design(tokens[visitor_index], math.sin(elapsed / 0.4), next(serials))
            if response.status == HTTPStatus.OK:
                arrival_times[visitor_index].append(time.monotonic() - start)
                nearest_index = np.abs(colours - _compute_mean_colour(response.body)).sum(1).argmin()
                wrong_photo_count += int(nearest_index != visitor_index)
            error_count += response.status not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT)
        return error_count, wrong_photo_count

    with ThreadPoolExecutor(len(tokens) * _MAX_IN_FLIGHT) as pool:
        futures = [pool.submit(drag_slider, *indices) for indices in np.ndindex(len(tokens), _MAX_IN_FLIGHT)]
    failure_counts = np.sum([future.result() for future in futures], axis=0)
    for token in tokens:
        VisitorClient(url).post("leave", token)
    rates = [sum(arrival < seconds for arrival in times) / seconds for times in arrival_times]
    max_gap_seconds = max(np.diff(sorted([0, *times, seconds])).max() for times in arrival_times)
    return LoadTestResult(rates, max_gap_seconds, *failure_counts)


def run_short_visits(url: str, photo: bytes, count: int) -> None:
    """Simulate `count` visitors who each upload `photo`, render once and leave."""

    def run_visit(_index: int) -> None:
        client = VisitorClient(url)
        token = client.upload_photo(photo)
        assert client.render_design(token).status == HTTPStatus.OK
        client.post("leave", token)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_visit, range(count)))


def fill_session_store(app: RunningApp, photo: bytes) -> tuple[int, float]:
    """Open `OVERFLOW_VISITOR_COUNT` sessions, then close them. Return how many survived, and the peak memory in MB."""
    tokens = []
    for _ in range(OVERFLOW_VISITOR_COUNT):
        client = VisitorClient(app.url)
        tokens.append(client.upload_photo(photo))
        client.render_design(tokens[-1])
    peak_mb = measure_memory_mb(app)
    session_count = sum(client.render_design(token).status == HTTPStatus.OK for token in tokens)
    for token in tokens:
        client.post("leave", token)
    return session_count, peak_mb


def measure_memory_mb(app: RunningApp) -> float:
    return float(psutil.Process(app.process.pid).memory_info().rss / 1e6)


def measure_idle_memory_mb(app: RunningApp) -> float:
    """Return the resident memory after the server's next cleanup."""
    time.sleep(_CLEANUP_WAIT_SECONDS)
    return measure_memory_mb(app)


def _run_benchmarks(app: RunningApp, photos: list[bytes]) -> Iterator[tuple[str, str]]:
    (single_rate,) = run_load_test(app.url, photos[:1], 10).rates
    yield "One visitor: images a second", f"{single_rate:.0f}"
    yield "Memory once they have left", f"{measure_idle_memory_mb(app):.0f} MB"
    result = run_load_test(app.url, photos, DURATION_SECONDS)
    yield (
        f"{VISITOR_COUNT} visitors for {DURATION_SECONDS} s: images a second",
        f"{sum(result.rates):.0f} ({sum(result.rates) / single_rate:.0%})",
    )
    yield "  the slowest and the fastest visitor's", f"{min(result.rates):.1f}, {max(result.rates):.1f}"
    yield "  the longest wait for an image", f"{result.max_gap_seconds:.1f} s"
    yield "  errors, and images of another visitor's photo", f"{result.error_count}, {result.wrong_photo_count}"
    session_count, peak_mb = fill_session_store(app, photos[0])
    yield f"Photos stored after {OVERFLOW_VISITOR_COUNT} visitors, and memory", f"{session_count}, {peak_mb:.0f} MB"
    run_short_visits(app.url, photos[0], SHORT_VISIT_COUNT)
    yield f"Memory after {SHORT_VISIT_COUNT} more short visits", f"{measure_idle_memory_mb(app):.0f} MB"


def main(temp_directory: Path, face_paths: list[Path]) -> None:
    photos = create_tinted_photos(decode_to_srgb(face_paths[0], face_paths[0].name), VISITOR_COUNT)
    with running_app("--public") as app:
        for label, value in _run_benchmarks(app, photos):
            print_result(label, value)
