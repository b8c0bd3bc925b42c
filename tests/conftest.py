import secrets
from functools import partial
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import glasses
from benchmarks.harness import launch_chromium, load_astronaut, running_app
from eyebase.files import HOME_VARIABLE
from eyeforge.garbage_collection import reduce_garbage_collection
from eyeforge.owner import TOKEN_VARIABLE, OwnerCredentials
from tests.support import fork_server, hub_mock
from tests.support.browser_contexts import create_context

pytest_plugins = [
    "tests.fixtures.card",
    "tests.fixtures.eyes",
    "tests.fixtures.jobs",
    "tests.fixtures.stylegan",
    "tests.fixtures.tryon",
]

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection():
    reduce_garbage_collection()


def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_data" in item.fixturenames:
            item.add_marker(pytest.mark.shared)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
    # xdist gives each worker a contiguous range, so one worker usually has the only browser, app and fork server.
    browser_files = {item.path for item in items if item.get_closest_marker("browser")}
    items.sort(key=lambda item: item.path not in browser_files)


@pytest.fixture(scope="session", autouse=True)
def isolated_home(tmp_path_factory):
    """Keep the tests away from the developer's own jobs and installed fit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(HOME_VARIABLE, str(home := tmp_path_factory.mktemp("home")))
        patch.setenv(TOKEN_VARIABLE, secrets.token_hex())
        yield home


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    with hub_mock.serve_hub(monkeypatch, tmp_path_factory.mktemp("hub")) as mock:
        yield mock


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def fork_app():
    """A replacement for `running_app` that starts faster."""
    fork_server.start_fork_server()
    return partial(running_app, popen=fork_server.ForkedCommand)


@pytest.fixture(scope="session")
def app_url(fork_app):
    with fork_app() as app:
        yield app.url


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # A test's page is too short-lived for V8's optimizing compilers to repay their CPU time.
        yield launch_chromium(playwright, "--js-flags=--no-turbofan --no-maglev")


def delete_jobs(client, app_url):
    """The app outlives a test, and a selected job would change the next test's sliders or translator."""
    for job in client.get(f"{app_url}/train/jobs").json():
        assert client.post(f"{app_url}/train/jobs/{job['id']}/delete").ok


@pytest.fixture
def page(browser, isolated_home, request):
    """A page of the app's owner. `create_context` gives a public visitor's."""
    app_url = request.getfixturevalue("app_url") if "app_url" in request.fixturenames else None
    with create_context(browser, viewport={"width": 1366, "height": 900}, permissions=["camera"]) as context:
        owner = OwnerCredentials(isolated_home / "owner-secret")
        context.add_cookies([{"name": owner.cookie_name, "value": owner.cookie_value, "url": "http://127.0.0.1/"}])
        yield context.new_page()
        if app_url:
            delete_jobs(context.request, app_url)


@pytest.fixture(scope="session")
def models():
    return glasses.TryOn()


@pytest.fixture(scope="session")
def portrait():
    pixels = load_astronaut(640)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def fitting(models, portrait):
    return models.prepare(portrait)


@pytest.fixture(scope="session")
def portrait_file(portrait, tmp_path_factory):
    path = tmp_path_factory.mktemp("photo") / "me.png"
    Image.fromarray(portrait).save(path)
    return path


@pytest.fixture(scope="session")
def small_installation(tmp_path_factory):
    from tests.support import small_networks

    return small_networks.install_engine(tmp_path_factory.mktemp("installed"))


@pytest.fixture
def installed_engine(small_installation, monkeypatch):
    for name, value in small_installation.items():
        monkeypatch.setenv(name, value)
