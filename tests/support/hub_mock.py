"""A mock Hugging Face Hub on loopback, with enough of the protocol for the real client to download and publish.

Use it through the `hub` fixture, which points this process and its children at it, with a private cache:

    hub.put_file("owner/name", "file.pt", data)
    hub.repo_errors["owner/name"] = 403  # or (403, "GatedRepo"), with the Hub's error code
    hub.truncate_after_bytes = 1000
"""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import override
from urllib.parse import parse_qs, unquote, urlsplit

_REPO = r"([\w.-]+/[\w.-]+)"


@dataclass
class MockRepo:
    files: dict[str, bytes] = field(default_factory=lambda: {".gitattributes": b""})
    private: bool = False
    hardware: str | None = None  # of a Space
    tags: tuple[str, ...] = ()
    revisions: dict[str, dict[str, bytes]] = field(default_factory=dict)  # the files at each commit

    @property
    def commit_count(self):
        return len(self.revisions)

    @property
    def head(self):
        return f"{self.commit_count:040x}"

    def commit_files(self, files):
        self.files |= files
        self.revisions[f"{self.commit_count + 1:040x}"] = dict(self.files)


class MockHub(ThreadingHTTPServer):
    owner = "me"  # the only account: on the free plan, with write access to its own namespace only
    token = "hf_mock"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.repo_errors = {}  # by repository id: the HTTP status of every response
        self.truncate_after_bytes = None  # the file offset at which each download is interrupted
        self.requests = []  # (method, path with its query)
        self.commit_error = None  # (HTTP status, error code) of every commit request
        self.large_files = {}  # by SHA-256, between their upload and their commit

    def put_file(self, repo, name, data, tags=("eyeforge",)):
        """Commit one file, and return the commit's hash."""
        repository = self.repos.setdefault(repo, MockRepo(tags=tags))
        repository.commit_files({name: data})
        return repository.head


@contextmanager
def serve_hub(monkeypatch, home):
    """Yield a running `MockHub`. The client is anonymous until a test sets HF_TOKEN to `hub.token`."""
    from huggingface_hub import constants, hf_api  # both read the environment only on import

    with MockHub() as hub:
        settings = {
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "",
            "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
            monkeypatch.setattr(constants, name, value)
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class _MockHubError(Exception):
    """Its `args` are an HTTP status and the Hub's error code."""


class _HubRequestHandler(BaseHTTPRequestHandler):
    def _handle_request(self):
        self.hub = self.server
        path = unquote(urlsplit(self.path).path)
        self.hub.requests.append((self.command, unquote(self.path)))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.is_signed_in = self.headers.get("Authorization") == f"Bearer {self.hub.token}"
        try:
            for pattern, route in _ROUTES.items():
                if match := re.fullmatch(pattern, f"{self.command} {path}"):
                    return route(self, *match.groups())
            raise _MockHubError(404, "NotFound")
        except _MockHubError as error:
            status, code = error.args
            self._send_response({"error": code}, status, {"X-Error-Code": code})

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _handle_request

    @override
    def log_message(self, *_):
        pass

    def _send_response(self, content, status=200, headers=None, max_bytes=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            with suppress(ConnectionError):
                self.wfile.write(data[:max_bytes])

    def _raise_configured_error(self, name):
        if error := self.hub.repo_errors.get(name):
            raise _MockHubError(*(error if isinstance(error, tuple) else (error, "Refused")))

    def _get_readable_repo(self, name):
        self._raise_configured_error(name)
        if name not in self.hub.repos or (self.hub.repos[name].private and not self.is_signed_in):
            raise _MockHubError(404 if self.is_signed_in else 401, "RepoNotFound")
        return self.hub.repos[name]

    def _check_write_access(self, name):
        self._raise_configured_error(name)
        if not self.is_signed_in or not name.startswith(f"{self.hub.owner}/"):
            raise _MockHubError(403 if self.is_signed_in else 401, "Refused")

    def download_file(self, name, revision, file):
        repo = self._get_readable_repo(name)
        commit = repo.head if revision == "main" else revision
        if commit not in repo.revisions:
            raise _MockHubError(404, "RevisionNotFound")
        if file not in repo.revisions[commit]:
            raise _MockHubError(404, "EntryNotFound")
        data = repo.revisions[commit][file]
        start = int(re.sub(r"bytes=|-.*", "", self.headers.get("Range", "0")))
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": commit}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        max_bytes = None if self.hub.truncate_after_bytes is None else max(0, self.hub.truncate_after_bytes - start)
        self._send_response(data[start:], 206 if start else 200, headers, max_bytes)

    def get_repo_info(self, name):
        repo = self._get_readable_repo(name)
        self._send_response({"id": name, "private": repo.private, "sha": repo.head})

    def list_models(self):
        tags = set(parse_qs(urlsplit(self.path).query).get("filter", ()))
        visible = {name: repo for name, repo in self.hub.repos.items() if self.is_signed_in or not repo.private}
        self._send_response([{"id": name} for name, repo in visible.items() if tags <= set(repo.tags)])

    def list_files(self, name):
        files = self._get_readable_repo(name).files
        self._send_response(
            [{"type": "file", "path": path, "size": len(data), "oid": "0"} for path, data in files.items()]
        )

    def create_repo(self):
        request = json.loads(self.body)
        self._check_write_access(name := f"{request['organization']}/{request['name']}")
        if request.get("sdk") == "gradio" and request.get("hardware") != "zero-a10g":
            raise _MockHubError(402, "PaymentRequired")
        status = 409 if name in self.hub.repos else 200
        private = request.get("private") or request.get("visibility") == "private"
        self.hub.repos.setdefault(name, MockRepo(private=private, hardware=request.get("hardware")))
        self._send_response({"url": f"{self.hub.url}/{'spaces/' * (request.get('type') == 'space')}{name}"}, status)

    def delete_repo(self):
        request = json.loads(self.body)
        self._check_write_access(name := f"{request['organization']}/{request['name']}")
        del self.hub.repos[name]
        self._send_response({})

    def validate_card(self):
        licence = re.search(r'^license: "?(.*?)"?$', json.loads(self.body)["content"], re.M)
        is_known = not licence or licence[1] in ("unknown", "other", "mit", "apache-2.0", "cc-by-4.0")
        self._send_response(
            *([{}] if is_known else [{"errors": [{"message": '"license" must be one of the known ids'}]}, 400])
        )

    def get_upload_modes(self, name):
        self._check_write_access(name)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "regular" if path.endswith(".md") else "lfs" for path in paths}
        self._send_response(
            {"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]}
        )

    def get_upload_urls(self, name):
        self._check_write_access(name)
        files = json.loads(self.body)["objects"]
        objects = [file | {"actions": {"upload": {"href": f"{self.hub.url}/lfs/{file['oid']}"}}} for file in files]
        self._send_response({"objects": objects})

    def upload_large_file(self, sha256):
        self.hub.large_files[sha256] = self.body
        self._send_response({})

    def create_commit(self, name):
        self._check_write_access(name)
        repo = self._get_readable_repo(name)
        if self.hub.commit_error:
            raise _MockHubError(*self.hub.commit_error)
        _, *files = (json.loads(line)["value"] for line in self.body.splitlines())
        repo.commit_files({file["path"]: self._read_upload(file) for file in files})
        if tags := re.search(rb"^tags: \[(.*)\]$", repo.files.get("README.md", b""), re.M):
            repo.tags = tuple(tags[1].decode().split(", "))
        self._send_response({"commitUrl": f"{self.hub.url}/{name}/commit/{repo.head}", "commitOid": repo.head})

    def _read_upload(self, file):
        return self.hub.large_files[file["oid"]] if "oid" in file else base64.b64decode(file["content"])


_API = rf"/api/(?:models|spaces)/{_REPO}"
_ROUTES = {
    rf"(?:GET|HEAD) /{_REPO}/resolve/([^/]+)/(.+)": _HubRequestHandler.download_file,
    r"GET /api/models": _HubRequestHandler.list_models,
    rf"GET {_API}": _HubRequestHandler.get_repo_info,
    rf"GET {_API}/tree/main": _HubRequestHandler.list_files,
    r"POST /api/repos/create": _HubRequestHandler.create_repo,
    r"DELETE /api/repos/delete": _HubRequestHandler.delete_repo,
    r"POST /api/validate-yaml": _HubRequestHandler.validate_card,
    rf"POST {_API}/preupload/main": _HubRequestHandler.get_upload_modes,
    rf"POST /(?:spaces/)?{_REPO}\.git/info/lfs/objects/batch": _HubRequestHandler.get_upload_urls,
    r"PUT /lfs/(\w+)": _HubRequestHandler.upload_large_file,
    rf"POST {_API}/commit/main": _HubRequestHandler.create_commit,
}
