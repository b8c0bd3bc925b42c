"""Starts the web app, with the Gradio defaults that leak visitors' data turned off."""

import gc
import logging
import os
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote

from eyebase.errors import EyeforgeError, InputError
from eyebase.files import ASSETS_DIRECTORY, get_home_directory
from eyeforge.garbage_collection import pause_garbage_collection
from eyeforge.hosting import HostingConfig, create_private_directory, is_zero_gpu, trim_heap
from eyeforge.jobs.manager import JobManager, get_jobs_directory
from eyeforge.owner import OwnerCredentials
from eyeforge.sessions import SessionStore
from eyeforge.tryon_service import TryOnService

logger = logging.getLogger(__name__)

_CLEANUP_INTERVAL_SECONDS = 10


def serve(config: HostingConfig, open_browser: bool = True) -> None:
    """Run the web app and its job queues until SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    service = TryOnService(config.examples_directory)
    sessions = SessionStore()
    job_manager = JobManager(get_jobs_directory(), config.is_public)
    with create_private_directory() as directory, suppress(KeyboardInterrupt):
        # Gradio reads these at import, so the modules that use it are imported later.
        os.environ.update(GRADIO_TEMP_DIR=str(directory / "files"), GRADIO_ANALYTICS_ENABLED="False")
        os.environ["MPLBACKEND"] = "agg"  # otherwise Gradio's first event imports pyplot to look for a GUI backend
        owner = None if config.is_public else OwnerCredentials(get_home_directory() / "owner-secret")
        with pause_garbage_collection():
            if is_zero_gpu():
                from eyeforge.ui import zerogpu

                zerogpu.load_engine()
            url = _launch_server(config, service, sessions, job_manager, owner)
            gc.freeze()  # later collections skip the modules and the page, which live until exit
        print(f"Eyeforge is at {url}{f'?token={quote(owner.token)}' if owner else ''}", flush=True)
        if owner and open_browser and _has_desktop():
            login_url = f"{url}?token={owner.create_single_use_token()}"
            threading.Thread(target=webbrowser.open, args=(login_url,), daemon=True).start()
        threading.Thread(target=_warm_up_service, args=(service,), daemon=True).start()
        with job_manager.run_queues():
            while True:
                time.sleep(_CLEANUP_INTERVAL_SECONDS)
                sessions.delete_expired()
                job_manager.delete_expired()
                trim_heap()


def _launch_server(
    config: HostingConfig,
    service: TryOnService,
    sessions: SessionStore,
    job_manager: JobManager,
    owner: OwnerCredentials | None,
) -> str:
    """Start the server in a thread and return its URL."""
    from starlette.routing import Mount

    from eyeforge.ui.app import build_page, create_theme
    from eyeforge.ui.http.access import AccessMiddleware
    from eyeforge.ui.http.body_limits import BodyLimitMiddleware
    from eyeforge.ui.http.relative_root import RelativeRootMiddleware
    from eyeforge.ui.train.routes import create_train_app
    from eyeforge.ui.tryon.routes import create_tryon_app

    @asynccontextmanager
    async def configure_app(app: Any) -> AsyncIterator[None]:
        """Runs before the first request. Middleware passed to `launch` would run inside Gradio's, not around it."""
        app.state.job_manager = job_manager  # Gradio event handlers reach it through their request
        app.middleware_stack = AccessMiddleware(
            BodyLimitMiddleware(RelativeRootMiddleware(app.middleware_stack)), owner
        )
        yield

    routes = [
        Mount("/tryon", create_tryon_app(service, sessions, job_manager)),
        Mount("/train", create_train_app(job_manager)),
    ]
    try:
        _, url, _ = build_page(service).launch(
            server_name=config.host,
            server_port=config.port,
            theme=create_theme(),
            css_paths=sorted(ASSETS_DIRECTORY.glob("*.css")),
            favicon_path=ASSETS_DIRECTORY / "icon.svg",
            app_kwargs={"routes": routes, "lifespan": configure_app},
            max_file_size=job_manager.limits.max_eyes_upload_bytes,
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            share=False,
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {config.host}, port {config.port or 7860}; choose another.") from error
    return url


def _has_desktop() -> bool:
    """Without a desktop, `webbrowser` would start a text browser in the terminal."""
    return sys.platform == "darwin" or any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))


def _warm_up_service(service: TryOnService) -> None:
    try:
        service.warm_up()
    except EyeforgeError as error:
        logger.warning("Try-on warm-up failed: %s", error)
