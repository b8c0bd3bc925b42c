"""Mocks of the page's hosts: a reverse proxy, and the Spaces page that embeds it in an iframe."""

import html
import http.client
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import override
from urllib.parse import urlsplit

from playwright.sync_api import Frame, Page

from benchmarks.harness import wait_until_settled

ZEROGPU_TOKEN = "visitor-token"
# The parent's side of iframe-resizer 4.3's protocol, and of Gradio's request for ZeroGPU headers.
_SPACES_PAGE = """<!doctype html><meta name="viewport" content="width=device-width"><body style="margin: 0">
<header style="height: 50px">Space</header>
<iframe src="%s" scrolling="no" style="display: block; width: 100%%; height: calc(100vh - 50px); border: 0"></iframe>
<script>
  const iframe = document.querySelector("iframe");
  const send = (text) => iframe.contentWindow.postMessage(`[iFrameSizer]${text}`, "*");
  const getPageInfo = () => ({ clientHeight: innerHeight, scrollTop: scrollY, offsetTop: iframe.offsetTop });
  const sendPageInfo = () => send(`pageInfo:${JSON.stringify(getPageInfo())}`);
  iframe.onload = () => send("space:8:false:false:32:true:true:null:bodyOffset:null:null:0");
  addEventListener("message", ({ data, ports }) => {
    if (data === "zerogpu-headers") ports[0].postMessage({ "X-IP-Token": "%s" });
    if (data === "[iFrameResizerChild]Ready") iframe.onload();
    if (!String(data).startsWith("[iFrameSizer]")) return;
    const [, height, , type] = data.split(":");
    if (type === "pageInfo") (window.onscroll = window.onresize = sendPageInfo)();
    if (["init", "size"].includes(type)) iframe.style.height = iframe.dataset.height = `${height}px`;
  });
</script>"""


class _QuietHandler(BaseHTTPRequestHandler):
    @override
    def handle(self) -> None:
        with suppress(OSError):  # the browser closes event streams, and its first handshake with a self-signed host
            super().handle()

    @override
    def log_message(self, *arguments: object) -> None:
        pass


@contextmanager
def _run_server(handler: type[BaseHTTPRequestHandler], tls_context: ssl.SSLContext | None = None) -> Iterator[str]:
    """Yield the server's origin. Its host is `localhost`, which is another site than the app's `127.0.0.1`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(128)
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://localhost:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def serve_spaces_page(app_url: str) -> Iterator[str]:
    class SpacesPageHandler(_QuietHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write((_SPACES_PAGE % (html.escape(app_url), ZEROGPU_TOKEN)).encode())

    with _run_server(SpacesPageHandler) as origin:
        yield origin


def get_app_frame(page: Page) -> Frame:
    """Wait for the Spaces page's iframe and for the first render in it."""
    frame = page.wait_for_selector("iframe[data-height]").content_frame()
    wait_until_settled(frame)
    return frame


@contextmanager
def serve_proxy(
    app_url: str, prefix: str, headers: dict[str, str], tls_context: ssl.SSLContext | None
) -> Iterator[str]:
    """Forward `prefix` to the app as nginx's `proxy_pass` does, with the upstream's own Host, and add `headers`."""

    class ProxyHandler(_QuietHandler):
        def forward_request(self) -> None:
            if not self.path.startswith(f"{prefix}/"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            client_headers = {name: value for name, value in self.headers.items() if name not in ("Host", "Connection")}
            with closing(http.client.HTTPConnection(urlsplit(app_url).netloc)) as upstream:
                upstream.request(self.command, self.path.removeprefix(prefix), body, client_headers | headers)
                response = upstream.getresponse()
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                while chunk := response.read1():
                    self.wfile.write(chunk)

        do_GET = do_POST = do_DELETE = forward_request

    with _run_server(ProxyHandler, tls_context) as origin:
        yield f"{origin}{prefix}/"


def create_tls_context(directory: Path) -> ssl.SSLContext:
    """Return a server context with a new self-signed certificate."""
    certificate_path = directory / "certificate.pem"
    key_path = directory / "key.pem"
    options = "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"
    subprocess.run(
        ["openssl", *options, "-out", certificate_path, "-keyout", key_path], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)
    return context
