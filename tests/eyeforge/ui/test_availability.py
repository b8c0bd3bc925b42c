"""No visitor can block the others. `python -m benchmarks availability` measures the latencies."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import anyio
import httpx
import pytest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from benchmarks.speed.availability import stall_uploads
from eyeforge.jobs.manager import JobManager
from eyeforge.sessions import BusyError, PhotoSession, SessionStore
from eyeforge.tryon_service import TryOnService
from eyeforge.ui.http.body_limits import BodyLimitMiddleware
from eyeforge.ui.http.fair_pool import FairPool
from eyeforge.ui.tryon.routes import create_tryon_app
from eyeforge.ui.tryon.upload_buffers import UploadBuffers


def run_async(function):
    """Run `function` in a new thread, since Playwright keeps an event loop running in the main one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(anyio.run, function).result()


def test_stalled_uploads_do_not_block_a_new_photo(app_url, portrait_file):
    photo = portrait_file.read_bytes()
    with stall_uploads(app_url, photo):
        # The stalled connections end only after this block, or at the server's timeout of 30 s.
        assert httpx.post(f"{app_url}/tryon/photo", content=photo, timeout=25).status_code == 200


def test_public_eyes_upload_is_rejected_by_its_content_length(app_url):
    connection = HTTPConnection(urlsplit(app_url).netloc, timeout=25)
    headers = {"Content-Length": str(300 * 10**6), "Content-Type": "multipart/form-data; boundary=x"}
    connection.request("POST", "/gradio_api/upload", headers=headers)
    response = connection.getresponse()
    assert response.status == 413 and response.read().startswith(b"The upload is over 200 MB")


def test_body_times_out_if_it_stalls_or_falls_below_the_minimum_rate():
    chunk_count = 75

    async def count_bytes(request):
        return Response(str(len(await request.body())))

    async def generate_chunks(chunk_bytes, interval_seconds):
        for _ in range(chunk_count):
            yield bytes(chunk_bytes)
            await anyio.sleep(interval_seconds)

    async def post_bodies():
        app = BodyLimitMiddleware(Starlette(routes=[Route("/", count_bytes, methods=["POST"])]), timeout_seconds=1)
        bodies = generate_chunks(100_000, 0.02), generate_chunks(1, 0.1), generate_chunks(100_000, 60)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await asyncio.gather(*(client.post("http://127.0.0.1/", content=body) for body in bodies))

    steady_response, slow_response, stalled_response = run_async(post_bodies)
    assert (steady_response.status_code, steady_response.text) == (200, str(chunk_count * 100_000))
    for response in (slow_response, stalled_response):
        assert response.status_code == 408 and "stalled" in response.text


@pytest.mark.parametrize(
    ("visitor_ids", "expected_evicted"),
    [("abcd", [0]), ("abbb", [1]), ("abc", [])],
    ids=["total limit", "visitor limit", "within both"],
)
def test_longest_idle_upload_is_evicted_over_a_limit(visitor_ids, expected_evicted):
    buffers = UploadBuffers(max_total_bytes=35, max_visitor_bytes=25)
    outcomes = {}

    async def run_uploads():
        resume = anyio.Event()

        async def generate_chunks():
            yield bytes(10)
            await resume.wait()

        async def run_upload(index):
            try:
                async with buffers.receive_upload(visitor_ids[index], generate_chunks()) as data:
                    outcomes[index] = len(data)
            except BusyError:
                outcomes[index] = "evicted"

        async with anyio.create_task_group() as tasks:
            for index in range(len(visitor_ids)):
                tasks.start_soon(run_upload, index)
                await anyio.wait_all_tasks_blocked()
            resume.set()

    run_async(run_uploads)
    assert outcomes == {index: "evicted" if index in expected_evicted else 10 for index in range(len(visitor_ids))}


def test_one_visitors_backlog_does_not_occupy_every_thread():
    release = threading.Event()

    def create_request(address):
        return Request({"type": "http", "headers": [], "client": (address, 1)})

    async def run_calls():
        pool = FairPool(thread_count=2)
        async with anyio.create_task_group() as tasks:
            for _ in range(200):
                tasks.start_soon(pool.run_call, create_request("first"), release.wait)
            await anyio.wait_all_tasks_blocked()
            try:
                with anyio.fail_after(20):
                    return await pool.run_call(create_request("second"), str, "result")
            finally:
                release.set()

    assert run_async(run_calls) == "result"


def test_downloads_do_not_block_a_first_render(portrait_file, tmp_path, monkeypatch):
    started = threading.Event()
    release = threading.Event()
    queued = threading.Semaphore(0)
    app = create_tryon_app(TryOnService(), SessionStore(), JobManager(tmp_path, public=True))
    render_full_size = PhotoSession.render_full_size
    run_call = app.state.context.download_pool.run_call

    def block_download(*arguments):
        started.set()
        release.wait(60)
        return render_full_size(*arguments)

    def signal_queued(*arguments):
        queued.release()
        return run_call(*arguments)

    monkeypatch.setattr(PhotoSession, "render_full_size", block_download)
    monkeypatch.setattr(app.state.context.download_pool, "run_call", signal_queued)
    with TestClient(app) as client, ThreadPoolExecutor(2) as pool:

        def open_photo():
            response = client.post("/photo", content=portrait_file.read_bytes())
            return {"token": json.loads(response.headers["x-about"])["token"], "design": {}}

        body = open_photo()
        downloads = [pool.submit(client.post, "/download", json=body) for _ in range(2)]
        assert started.wait(60) and all(queued.acquire(timeout=60) for _ in downloads)
        assert client.post("/draw", json=open_photo()).status_code == 200
        assert not any(future.done() for future in downloads)
        release.set()
        assert [future.result().status_code for future in downloads] == [200, 200]
