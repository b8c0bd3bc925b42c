"""Makes Gradio's URLs relative to the page, so that they work behind any reverse proxy.

Gradio derives its root URL from `X-Forwarded-Host` or `Host`. A proxy may send the upstream's address there, and
neither header carries the public path prefix. Only the browser knows the public URL, so it gets a relative root.
"""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

_BROWSER_HEADERS = "origin", "referer", "sec-fetch-site"  # which of them arrive depends on the scheme and the proxy


class RelativeRootMiddleware:
    """Set Gradio's root to `.` for the page and for its events. API clients keep absolute URLs."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = MutableHeaders(scope=scope)
            is_from_page = any(name in headers for name in _BROWSER_HEADERS)
            if scope["path"] == "/" or (scope["path"].startswith("/gradio_api/") and is_from_page):
                # `gradio.route_utils.get_request_origin` reads these two headers, in this order.
                del headers["x-forwarded-host"]
                headers["x-gradio-server"] = "."
        await self._app(scope, receive, send)
