"""Model references on the Hugging Face Hub, and the causes of its errors."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from eyebase.errors import ModelError

URI_SCHEME = "hf://"
MODEL_TAG = "eyeforge"  # every published model card has it
_BARE_ID = re.compile(r"(\w[\w.-]*)/\w[\w.-]*(@[^@\s]+)?")
_LISTING_TIMEOUT_SECONDS = 10
_MAX_DETAIL_LENGTH = 120
_STATUS_CAUSES = {
    401: "it does not accept your token; run `hf auth login`, or correct HF_TOKEN",
    402: "the account has reached a limit of its plan (HTTP 402); check its storage and billing",
    403: "it denies access (HTTP 403); check the owner, your token's permissions and any proxy",
    429: "it is limiting your request rate (HTTP 429); try again in a few minutes",
}


@dataclass(frozen=True)
class HubReference:
    repo: str
    revision: str | None = None  # a commit, tag or branch; None is the main branch

    def __str__(self) -> str:
        return f"{URI_SCHEME}{self.repo}" + (f"@{self.revision}" if self.revision else "")


def resolve_reference(name: object, filename: str) -> HubReference | None:
    """Return the repository that `name` refers to, or None if `name` is a local path.

    `hf://owner/name[@revision]` is always a repository. Without the scheme it could be a mistyped path, which must
    not be sent anywhere. It is then a repository only if the Hub cache holds its `filename`, or the Hub lists it
    under `MODEL_TAG`; the request for that list does not contain `name`.
    """
    if not isinstance(name, str):
        return None
    if name.startswith(URI_SCHEME):
        return _parse_uri(name)
    match = _BARE_ID.fullmatch(name)
    if not match or Path(match[1]).exists() or name.endswith(".safetensors"):
        return None
    try:
        reference = _parse_uri(URI_SCHEME + name)
    except ModelError:
        return None
    if find_cached_file(reference, filename) or reference.repo.lower() in _list_published_repos():
        return reference
    return None


def format_uri_hint(name: object) -> str:
    """Return the sentence that follows a "no such file" error if `name` looks like a Hub id, else an empty string."""
    is_bare_id = isinstance(name, str) and _BARE_ID.fullmatch(name) and not name.endswith(".safetensors")
    return f" If it is on the Hub, write {URI_SCHEME}{name}." if is_bare_id else ""


def find_cached_file(reference: HubReference, filename: str, cache_directory: Path | None = None) -> Path | None:
    """Look in `cache_directory`, or in the user's shared Hub cache, without a request."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(reference.repo, filename, cache_directory, reference.revision)
    return Path(path) if isinstance(path, str) else None


def describe_error(error: BaseException) -> str:
    """Return the cause of a Hub client error and its remedy, as a clause in which "it" is the Hub."""
    from huggingface_hub import errors

    if type(error) in (errors.LocalEntryNotFoundError, ValueError) and error.__cause__:  # wraps a failed HEAD request
        error = error.__cause__
    causes = {  # subclasses come before their base classes
        errors.OfflineModeIsEnabled: "HF_HUB_OFFLINE is set and the cache has no copy; unset that variable",
        errors.GatedRepoError: "the repository is gated; accept its terms on its page, then run `hf auth login`",
        errors.DisabledRepoError: "the repository has been disabled; use another",
        errors.RepositoryNotFoundError: "there is no such repository, or it is private; check the name, or sign in",
        errors.RevisionNotFoundError: "the repository has no such revision; check the text after the @",
        errors.RemoteEntryNotFoundError: "the repository has no such file; check that it holds this kind of model",
        errors.StorageLimitError: "the account's storage is full; free some space there",
        errors.EgressLimitError: "the account has reached its download limit; try again later",
    }
    for error_class, cause in causes.items():
        if isinstance(error, error_class):
            return cause
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        return _STATUS_CAUSES.get(status, f"it answered HTTP {status}; try again later")
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError | TimeoutError):
        return f"its cache cannot be written ({error.strerror}); free some space, or set HF_HOME to another directory"
    detail = textwrap.shorten(f"{type(error).__name__}: {error}", _MAX_DETAIL_LENGTH)
    return f"the connection failed ({detail}); check the network and try again"


def _parse_uri(uri: str) -> HubReference:
    from huggingface_hub import parse_hf_uri

    invalid_uri_error = ModelError(
        f"'{uri}' is not a model repository; write {URI_SCHEME}owner/name, with an optional @revision."
    )
    try:
        parsed = parse_hf_uri(uri)
    except ValueError as error:
        raise invalid_uri_error from error
    if parsed.type != "model" or parsed.path_in_repo:
        raise invalid_uri_error
    return HubReference(parsed.id, parsed.revision)


def _list_published_repos() -> set[str]:
    """Return the lower-case ids of the models with `MODEL_TAG`; none if the Hub does not answer."""
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers, paginate

    # This is the request of HfApi.list_models, which takes no timeout.
    url = f"{constants.ENDPOINT}/api/models"
    query = {"filter": MODEL_TAG}
    try:
        return {model["id"].lower() for model in paginate(url, query, build_hf_headers(), _LISTING_TIMEOUT_SECONDS)}
    except Exception:  # the Hub client raises its own, httpx's and the system's errors, with no common base
        return set()
