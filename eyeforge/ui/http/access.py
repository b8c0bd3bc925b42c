"""Authenticates the owner, identifies public visitors by a cookie, and rejects cross-site requests."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from eyeforge.hosting import LOOPBACK_HOSTS
from eyeforge.jobs.user_service import ForbiddenError
from eyeforge.owner import OwnerCredentials
from eyeforge.ui.http.responses import PRIVATE_HEADERS, create_error_response

VISITOR_COOKIE = "eyeforge-owner"  # its secret identifies a public visitor and their jobs
MAX_COOKIE_SECONDS = 400 * 24 * 3600  # the longest that browsers allow
_IS_OWNER_KEY = "eyeforge.is_owner"
_SECRET_LENGTH = 32
# `_check_request` has already rejected a cross-site `Sec-Fetch-Site`. Our scripts and Gradio's add the other two
# headers, which another origin can send only after a CORS preflight, and every preflight fails.
_SAME_ORIGIN_HEADERS = "sec-fetch-site", "x-requested-with", "x-gradio-user"
_URL_FETCH_PATH = re.compile(r"/gradio_api/file[=/]https?:", re.IGNORECASE)


def is_owner(request: Request) -> bool:
    return bool(request.scope.get(_IS_OWNER_KEY))


def get_visitor_secret(request: Request) -> str | None:
    secret = request.cookies.get(VISITOR_COOKIE, "")
    return secret if len(secret) == _SECRET_LENGTH and secret.isalnum() else None


def get_visitor_id(request: Request) -> str:
    """Return the key for per-visitor limits: the cookie's secret or, without a cookie, the client's IP address."""
    return get_visitor_secret(request) or (request.client.host if request.client else "")


def format_visitor_cookie(request: Request, max_age_seconds: int | None = None) -> str:
    """Return a `Set-Cookie` value with the visitor's secret or a new one, by default for the browser session.

    Spaces show the page in another site's iframe, where only a partitioned cookie is kept.
    """
    secret = get_visitor_secret(request) or secrets.token_hex(_SECRET_LENGTH // 2)
    lifetime = f"; Max-Age={max_age_seconds}" if max_age_seconds else ""
    site_policy = "SameSite=None; Secure; Partitioned" if _is_https(request) else "SameSite=Lax"
    return f"{VISITOR_COOKIE}={secret}; Path=/{lifetime}; HttpOnly; {site_policy}"


class AccessMiddleware:
    """Must wrap Gradio's own middleware, which allows credentialed CORS from any origin unless `Host` is loopback.

    Neither the client's address nor `Host` grants anything: behind a proxy both are loopback for every visitor.
    """

    def __init__(self, app: ASGIApp, owner: OwnerCredentials | None) -> None:
        """`owner` is None for a public app."""
        self._app = app
        self._owner = owner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        is_page = scope["path"] == "/" and request.method == "GET"
        try:
            _check_request(request)
        except ForbiddenError as error:
            return await create_error_response(error)(scope, receive, send)
        scope[_IS_OWNER_KEY] = self._authenticate_owner(request)
        if is_page and self._owner and "token" in request.query_params:
            return await _create_login_response(request, self._owner)(scope, receive, send)
        if request.url.hostname in LOOPBACK_HOSTS:
            # A proxy that sends its upstream's `Host` makes the page's own `Origin` look cross-origin to Gradio, which
            # then drops the visitor's cookie. `Sec-Fetch-Site` and `SameSite` still exclude other sites.
            scope["headers"] = [(name, value) for name, value in scope["headers"] if name != b"origin"]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name, value) for name, value in message["headers"] if not name.startswith(b"access-control-")
                ]
                if is_page and not get_visitor_secret(request):
                    MutableHeaders(scope=message).append("Set-Cookie", format_visitor_cookie(request))
            await send(message)

        await self._app(scope, receive, send_with_headers)

    def _authenticate_owner(self, request: Request) -> bool:
        if self._owner is None:
            return False
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._owner.redeem_token(token):
            return True
        has_cookie = self._owner.is_valid_cookie(request.cookies.get(self._owner.cookie_name, ""))
        return has_cookie and _is_same_origin(request)


def _check_request(request: Request) -> None:
    """Raise `ForbiddenError` for a cross-site or same-site request other than a page load, or a Gradio URL fetch."""
    is_page_load = request.method == "GET" and request.headers.get("sec-fetch-mode") == "navigate"
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and not (
        is_page_load and request.scope["path"] == "/"
    ):
        raise ForbiddenError("Another site sent this request; open Eyeforge's own page instead.")
    if _URL_FETCH_PATH.match(request.scope["path"]):
        raise ForbiddenError("This app does not fetch URLs; upload the file instead.")


def _is_same_origin(request: Request) -> bool:
    """Over plain HTTP a browser sends no `Sec-Fetch-Site`, and a proxy may have replaced `Host`."""
    if any(name in request.headers for name in _SAME_ORIGIN_HEADERS):
        return True
    origin = request.headers.get("origin")
    hosts = request.headers.get("host"), request.headers.get("x-forwarded-host")
    return origin is None or origin.partition("://")[2] in hosts


def _is_https(request: Request) -> bool:
    return "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))


def _create_login_response(request: Request, owner: OwnerCredentials) -> Response:
    """Redirect to the page without its `token` parameter, with the owner's cookie if that token is valid."""
    query = request.url.remove_query_params("token").query
    response = RedirectResponse(f"./?{query}" if query else "./", 303, PRIVATE_HEADERS)
    if owner.redeem_token(request.query_params["token"]):
        response.set_cookie(
            owner.cookie_name,
            owner.cookie_value,
            MAX_COOKIE_SECONDS,
            secure=_is_https(request),
            httponly=True,
            samesite="strict",
        )
    return response
