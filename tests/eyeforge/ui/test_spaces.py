"""The app as a Hugging Face Space, against mocks of the Hub and of ZeroGPU on loopback."""

import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import override
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement
from playwright.sync_api import expect

from benchmarks.harness import ROOT, add_photo, running_app
from tests.support.mock_hosts import ZEROGPU_TOKEN, get_app_frame, serve_spaces_page
from tests.support.tryon_page import compute_mse, drag_slider, read_canvas

SPACE_COMMAND = sys.executable, "-m", "tests.support.space_launcher"


@pytest.fixture
def space_environment(monkeypatch, tmp_path):
    """Fails the test if the server tries to reach any host but loopback."""
    log_path = tmp_path / "blocked-hosts"
    monkeypatch.setenv("SPACE_ID", "someone/eyeforge")
    monkeypatch.setenv("BLOCKED_HOSTS_LOG", str(log_path))
    log_path.touch()
    yield
    assert not log_path.read_text()


class ZeroGpuApiHandler(BaseHTTPRequestHandler):
    """ZeroGPU's device API, as the `spaces` package calls it."""

    @override
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        url = urlsplit(self.path)
        status = 200
        body = {}
        self.server.calls.append((url.path, parse_qs(url.query)))
        if url.path == "/schedule" and self.server.has_quota:
            body = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "0", "allowToken": "0"}
        elif url.path == "/schedule":
            status = 429
            body = {"left": 0, "wait": 60}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def zerogpu_api(space_environment, installed_engine, monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), ZeroGpuApiHandler) as server:
        server.calls = []
        server.has_quota = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        (tmp_path / "cgroup").write_text("0::/")
        monkeypatch.setenv("SPACES_ZERO_GPU", "true")
        monkeypatch.setenv("SPACES_ZERO_DEVICE_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("ZEROGPU_PROC_SELF_CGROUP_PATH", str(tmp_path / "cgroup"))
        monkeypatch.setenv("ZEROGPU_OFFLOAD_DIR", str(tmp_path / "offloaded"))
        monkeypatch.setenv("OMP_NUM_THREADS", "1")  # OpenMP's threads do not survive the fork
        yield server
        server.shutdown()


def test_readme_front_matter_matches_the_requirements():
    card = SpaceCard.load(ROOT / "README.md").data
    lines = (line.partition("#")[0] for line in (ROOT / "requirements.txt").read_text().splitlines())
    requirements = {requirement.name: requirement for requirement in map(Requirement, filter(None, lines))}
    assert (card.sdk, card.python_version) == ("gradio", "3.12") and (ROOT / card.app_file).is_file()
    assert card.sdk_version in requirements["gradio"].specifier and "2.8.0" in requirements["torch"].specifier


def test_free_account_can_upload_only_to_an_existing_zerogpu_space(hub, monkeypatch, tmp_path):
    def run_hf(arguments):
        command = [sys.executable, "-m", "huggingface_hub.cli.hf", *arguments.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    monkeypatch.setenv("HF_TOKEN", hub.token)
    monkeypatch.setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    for name in ("README.md", "app.py"):
        shutil.copy(ROOT / name, tmp_path)
    upload_arguments = "upload me/eyeforge . --repo-type space"
    assert "402" in run_hf(upload_arguments).stderr and not hub.repos
    for arguments in ("repos create me/eyeforge --repo-type space --sdk gradio --flavor zero-a10g", upload_arguments):
        result = run_hf(arguments)
        assert result.returncode == 0, result.stderr
    space = hub.repos["me/eyeforge"]
    assert space.hardware == "zero-a10g" and space.files["app.py"] == (ROOT / "app.py").read_bytes()


def test_space_is_public_and_makes_no_external_request(space_environment, page, portrait_file, monkeypatch):
    monkeypatch.setenv("SYSTEM", "spaces")  # with it, Gradio's default page loads fonts and a header from other sites
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")  # the launcher then imports Gradio before the app sets this
    external_urls = []
    with running_app(program=SPACE_COMMAND) as app:
        assert app.printed_url == f"{app.url}/"
        page.route(
            lambda url: not url.startswith((app.url, "blob:", "data:")),
            lambda route: (external_urls.append(route.request.url), route.abort()),
        )
        page.goto(app.url)
        add_photo(page, portrait_file)
        page.get_by_role("tab", name="Eyes", exact=True).click()
        page.wait_for_selector("#eye-rendered-output img")
        page.get_by_role("tab", name="Train").click()
        page.wait_for_selector("form[data-kind=refit]")
        assert not page.locator("form[data-kind=translator]").count()
    assert not external_urls


def test_zerogpu_loads_weights_at_startup_and_reports_an_exhausted_quota(zerogpu_api, portrait_file):
    zerogpu_api.has_quota = False
    with running_app(program=SPACE_COMMAND) as app, httpx.Client(base_url=f"{app.url}/tryon", timeout=90) as client:
        assert [path for path, _ in zerogpu_api.calls] == ["/startup-report"]
        token = json.loads(client.post("photo", content=portrait_file.read_bytes()).headers["x-about"])["token"]
        body = {"token": token, "design": {}}
        response = client.post("draw", json=body | {"engine": "stylegan"}, headers={"X-IP-Token": "visitor"})
        assert response.status_code == 503 and "quota" in response.json()["message"]
        assert zerogpu_api.calls[-1][1]["token"] == ["visitor"]
        assert client.post("draw", json=body).status_code == 200


def test_zerogpu_makes_one_call_per_render_with_the_visitors_token(zerogpu_api, page, portrait_file, monkeypatch):
    monkeypatch.setenv("EYEFORGE_DEVICE", "cpu")
    page.add_init_script("window.supports_zerogpu_headers = true")  # Gradio sets this only under huggingface.co
    with running_app(program=SPACE_COMMAND) as app, serve_spaces_page(app.url) as host_url:
        page.goto(host_url)
        frame = get_app_frame(page)
        add_photo(frame, portrait_file)
        frame.click("details.engine summary")
        frame.check("[name=engine][value=stylegan]")
        expect(frame.locator("[data-on-release]")).to_be_attached(timeout=60_000)
        initial_image = read_canvas(frame)
        assert [path for path, _ in zerogpu_api.calls] == ["/startup-report", "/schedule", "/allow", "/release"]
        drag_slider(frame, "thickness", 0.1, 0.95)
        assert compute_mse(read_canvas(frame), initial_image) > 1
        assert [path for path, _ in zerogpu_api.calls[4:]] == ["/schedule", "/release"]
    assert [query["token"] for path, query in zerogpu_api.calls if path == "/schedule"] == [[ZEROGPU_TOKEN]] * 2
