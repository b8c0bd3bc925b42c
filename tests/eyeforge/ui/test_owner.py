"""Only the holder of the printed token is the owner, and no other origin gets a response with CORS headers."""

import stat
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from eyebase.files import WEIGHTS_DIRECTORY
from eyeforge.jobs.manager import JobManager
from eyeforge.owner import OwnerCredentials
from eyeforge.ui.http.access import AccessMiddleware
from eyeforge.ui.train.routes import create_train_app
from tests.support.browser_contexts import create_context
from tests.support.jobs import wait_until

SUBSPACE_FORM = {"subspace": str(WEIGHTS_DIRECTORY / "subspace-render.safetensors")}


@pytest.fixture(scope="module")
def home_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def local_app(home_directory, fork_app):
    """An app with a random token. Its stub browser writes the URL that it is given to `opened-url`."""
    stub_browser = home_directory / "browser"
    stub_browser.write_text(f'#!/bin/sh\ncd {home_directory} && echo "$1" > partial && mv partial opened-url\n')
    stub_browser.chmod(0o700)
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EYEFORGE_HOME", str(home_directory))
            patch.delenv("EYEFORGE_TOKEN", raising=False)
            patch.setenv("BROWSER", str(stub_browser))
            app = stack.enter_context(fork_app("--browser"))
        yield app


def create_client(app, page_url=None):
    """Return a client that has loaded the page, from loopback and with a loopback Host, as through a plain proxy."""
    client = httpx.Client(base_url=app.url, follow_redirects=True, timeout=60)
    client.get(page_url or app.url)
    client.get("/train/page")
    return client


def is_owner(client, **headers):
    return 'data-kind="translator"' in client.get("/train/page", headers=headers).text


@pytest.mark.parametrize("query", ["", "?token=", "?token=guess", "?token=é"])
def test_loopback_client_without_a_valid_token_is_a_public_visitor(local_app, query):
    client = create_client(local_app, f"{local_app.url}/{query}")
    assert not is_owner(client) and not is_owner(client, Authorization="Bearer guess")
    assert "address that Eyeforge printed" in client.get("/train/page").text
    assert client.post("/train/start/subspace", json=SUBSPACE_FORM).status_code == 403
    response = client.post("/train/uploads/refit/frames?name=big.png", content=bytes(10**7 + 1))
    assert response.status_code == 413 and "10 MB" in response.json()["message"]


def test_token_restores_the_owners_jobs_in_a_new_browser(local_app, browser):
    job_id = (
        create_client(local_app, local_app.printed_url).post("/train/start/subspace", json=SUBSPACE_FORM).json()["id"]
    )
    assert create_client(local_app).get("/train/jobs").json() == []
    with create_context(browser) as context:
        page = context.new_page()
        page.goto(f"{local_app.printed_url}&__theme=dark")
        assert page.url == f"{local_app.url}/?__theme=dark"
        page.get_by_role("tab", name="Train").click()
        expect(page.locator(f"[data-id='{job_id}']")).to_be_visible(timeout=60_000)


@pytest.mark.parametrize("host", ["eyeforge.example", "127.0.0.1"])
@pytest.mark.parametrize("origin", ["https://other.example", "http://localhost:1", "null"])
def test_cross_origin_requests_get_no_cors_headers_and_start_no_job(local_app, host, origin):
    client = create_client(local_app, local_app.printed_url)
    headers = {"Host": host, "Origin": origin}
    for path in ("/", "/config", "/train/jobs", "/tryon/sliders", "/gradio_api/queue/join"):
        preflight = client.options(path, headers=headers | {"Access-Control-Request-Method": "POST"})
        for response in (client.get(path, headers=headers), preflight):
            assert not [name for name in response.headers if name.startswith("access-control-")]
    job_count = len(client.get("/train/jobs").json())
    assert client.post("/train/start/subspace", json=SUBSPACE_FORM, headers=headers).is_client_error
    assert len(client.get("/train/jobs").json()) == job_count


def test_cross_site_navigation_is_allowed_only_to_the_page(local_app):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
    assert httpx.get(local_app.url, headers=headers).status_code == 200
    for path in ("/tryon/draw", "/gradio_api/upload", "/gradio_api/queue/join"):
        assert httpx.post(local_app.url + path, headers=headers, json={"design": {}}).status_code == 403


def test_visitor_cookie_works_behind_a_proxy_that_rewrites_host(local_app):
    client = create_client(local_app)
    response = client.post("/train/start/refit", json={}, headers={"Origin": "http://shop.example"})
    assert "no frames" in response.json()["message"]  # the cookie arrived, so the form itself was checked


def test_owner_cookie_works_behind_a_plain_http_proxy(local_app):
    """A browser sends no `Sec-Fetch-Site` to such a host, and the proxy replaces `Host`."""
    client = create_client(local_app, local_app.printed_url)
    headers = {"Origin": "http://lab.example", "X-Requested-With": "eyeforge"}
    assert client.post("/train/start/subspace", json=SUBSPACE_FORM, headers=headers).status_code == 200


def test_gradio_url_fetch_is_forbidden(local_app):
    response = httpx.get(f"{local_app.url}/gradio_api/file={local_app.url}/config")
    assert response.status_code == 403 and "does not fetch URLs" in response.json()["message"]


def test_browser_is_opened_with_a_single_use_token(local_app, home_directory):
    url_path = home_directory / "opened-url"
    wait_until(url_path.exists)
    url = url_path.read_text().strip()
    assert is_owner(create_client(local_app, url))
    assert not is_owner(create_client(local_app, url))


def test_restart_keeps_the_login_cookie_valid_and_invalidates_the_token(local_app, home_directory, monkeypatch):
    cookies = create_client(local_app, local_app.printed_url).cookies
    secret_path = home_directory / "owner-secret"
    assert stat.S_IMODE(secret_path.stat().st_mode) == 0o600
    monkeypatch.delenv("EYEFORGE_TOKEN", raising=False)
    routes = [Mount("/train", create_train_app(JobManager(home_directory / "jobs", public=False)))]
    restarted_app = AccessMiddleware(Starlette(routes=routes), OwnerCredentials(secret_path))
    assert is_owner(TestClient(restarted_app, local_app.url, cookies=dict(cookies)))
    client = TestClient(restarted_app, local_app.url)
    client.get(local_app.printed_url)
    assert not is_owner(client)
