"""The credentials that identify the app's owner, who may use paths on the host and run long jobs."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

TOKEN_VARIABLE = "EYEFORGE_TOKEN"
_SECRET_BYTES = 24


class OwnerCredentials:
    """A token for this run, which a browser exchanges for a cookie that stays valid across restarts."""

    def __init__(self, secret_path: Path) -> None:
        fixed_token = os.environ.get(TOKEN_VARIABLE)
        self.token = fixed_token or secrets.token_hex(_SECRET_BYTES)
        self.cookie_value = hashlib.sha256(
            fixed_token.encode() if fixed_token else _load_secret(secret_path)
        ).hexdigest()
        # Browsers share cookies between the ports of a host, so each secret gets its own cookie name.
        self.cookie_name = f"eyeforge-login-{hashlib.sha256(self.cookie_value.encode()).hexdigest()[:8]}"
        self._single_use_token = ""

    def create_single_use_token(self) -> str:
        """Return a token for a browser's command line, which the machine's other users can read."""
        self._single_use_token = secrets.token_hex(_SECRET_BYTES)
        return self._single_use_token

    def redeem_token(self, token: str) -> bool:
        """Return whether `token` is valid, and invalidate it if it is the single-use one."""
        if _is_same_secret(token, self._single_use_token):
            self._single_use_token = ""
            return True
        return _is_same_secret(token, self.token)

    def is_valid_cookie(self, value: str) -> bool:
        return _is_same_secret(value, self.cookie_value)


def _is_same_secret(candidate: str, secret: str) -> bool:
    return bool(secret) and secrets.compare_digest(candidate.encode(), secret.encode())


def _load_secret(path: Path) -> bytes:
    """Return the secret in `path`, creating it with mode 0600. If it cannot be stored, it lasts for this run only."""
    secret = secrets.token_bytes(_SECRET_BYTES)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        if stored_secret := path.read_bytes():
            return stored_secret
        path.write_bytes(secret)
    return secret
