"""The latency of a new visitor's first render while others stall uploads, open many tabs or download large photos."""

import json
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.baseline import print_result
from benchmarks.harness import running_app
from benchmarks.speed.crowd import VisitorClient, measure_memory_mb
from benchmarks.speed.glasses import create_phone_photo

STALLED_UPLOAD_COUNT = 50
TAB_COUNT = 200
_SAMPLE_COUNT = 9


@contextmanager
def stall_uploads(url: str, photo: bytes, count: int = STALLED_UPLOAD_COUNT) -> Iterator[None]:
    """Keep `count` connections open that have sent only half of `photo`."""
    address = urlsplit(url)
    head = f"POST /tryon/photo HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {len(photo)}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(count):
            connection = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            connection.sendall(head.encode() + photo[: len(photo) // 2])
        yield


def time_first_render(url: str, photo: bytes) -> float:
    """Return the seconds from the start of a new visitor's upload of `photo` to its first render."""
    client = VisitorClient(url)
    start = time.perf_counter()
    token = client.upload_photo(photo)
    assert client.render_design(token).status == HTTPStatus.OK
    seconds = time.perf_counter() - start
    client.post("leave", token)
    return seconds


def _report_first_render(label: str, url: str, photo: bytes, sample_count: int = _SAMPLE_COUNT) -> None:
    samples_ms = [1000 * time_first_render(url, photo) for _ in range(sample_count)]
    print_result(f"First render, {label}", f"{statistics.median(samples_ms):.0f} ms, at most {max(samples_ms):.0f}")


def main(temp_directory: Path, face_paths: list[Path]) -> None:
    photo = face_paths[0].read_bytes()
    large_photo = create_phone_photo(face_paths[0], (6048, 8064), temp_directory / "48.jpg").read_bytes()
    with running_app("--public") as app, ThreadPoolExecutor(TAB_COUNT) as pool:
        url = app.url
        time_first_render(url, photo)
        _report_first_render("idle", url, photo)

        secret = VisitorClient(url).visitor_secret
        tabs = [pool.submit(VisitorClient(url, secret).post, "photo", photo) for _ in range(TAB_COUNT)]
        with stall_uploads(url, photo):
            _report_first_render(f"{STALLED_UPLOAD_COUNT} stalled uploads, {TAB_COUNT} tabs opening", url, photo)
        assert all(tab.result().status == HTTPStatus.OK for tab in tabs)
        with stall_uploads(url, photo):
            _report_first_render(f"{STALLED_UPLOAD_COUNT} stalled uploads, {TAB_COUNT} tabs open", url, photo)
            print_result("  memory", f"{measure_memory_mb(app):.0f} MB")

        clients = [VisitorClient(url), VisitorClient(url)]
        bodies = [json.dumps({"token": client.upload_photo(large_photo), "design": {}}) for client in clients]
        downloads = [pool.submit(client.post, "download", body) for client, body in zip(clients, bodies, strict=True)]
        time.sleep(0.1)
        _report_first_render("two 48-megapixel downloads", url, photo, sample_count=3)
        assert all(download.result().status == HTTPStatus.OK for download in downloads)
