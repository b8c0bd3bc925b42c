"""Publishing a model file and its card as a repository on the Hugging Face Hub."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from eyebase.errors import EyeforgeError, InputError, OutputError
from eyebase.models.hub import URI_SCHEME, HubReference, describe_error

if TYPE_CHECKING:
    from huggingface_hub import HfApi

_CARD_FILE = "README.md"


class Publication(NamedTuple):
    url: str
    reference: HubReference  # pinned to the commit that holds the model


def upload_model(
    repo: str, files: Mapping[str, bytes], render_card: Callable[[HubReference], str], public: bool, update: bool
) -> Publication:
    """Commit `files` with a card, then commit the card again with the first commit's hash as its revision.

    A new repository is private unless `public`. One that holds files is changed only if `update`.
    """
    from huggingface_hub import HfApi, get_token

    repo = _validate_repo_id(repo.removeprefix(URI_SCHEME))
    if not get_token():
        raise InputError("You are not signed in to the Hub; run `hf auth login`, or set HF_TOKEN to a write token.")
    api = HfApi()
    card = render_card(HubReference(repo))
    try:
        _validate_card(card)
        with _open_repo(api, repo, public, update) as url:
            revision = _commit_files(api, repo, {**files, _CARD_FILE: card.encode()}, "Publish with Eyeforge")
        pinned = HubReference(repo, revision)
        _commit_files(api, repo, {_CARD_FILE: render_card(pinned).encode()}, "Pin the model card's revision")
    except EyeforgeError:
        raise
    except Exception as error:  # the Hub client raises its own, httpx's and the system's errors, with no common base
        raise OutputError(f"The Hub did not accept {repo}: {describe_error(error)}.") from error
    return Publication(url, pinned)


@contextmanager
def _open_repo(api: "HfApi", repo: str, public: bool, update: bool) -> Iterator[str]:
    """Yield the repository's URL. If this call created the repository and the block fails, delete it again."""
    exists = api.repo_exists(repo)
    if exists and not update and set(api.list_repo_files(repo)) - {".gitattributes"}:
        raise InputError(f"{repo} already holds files; choose another name, or add --update to replace its model.")
    url = api.create_repo(repo, private=not public, exist_ok=exists)
    try:
        yield str(url)
    except BaseException:
        if not exists:
            with suppress(Exception):  # the block's error is the one to report
                api.delete_repo(repo)
        raise


def _commit_files(api: "HfApi", repo: str, files: Mapping[str, bytes], message: str) -> str:
    """Return the commit's hash."""
    from huggingface_hub import CommitOperationAdd

    additions = [CommitOperationAdd(name, data) for name, data in files.items()]
    return api.create_commit(repo, additions, commit_message=message).oid


def _validate_card(card: str) -> None:
    """The licence is the only value in the card's front matter that the user gives."""
    from huggingface_hub import ModelCard

    try:
        ModelCard(card).validate()
    except ValueError as error:
        raise OutputError(
            "The Hub does not know that licence; use one of its ids, such as mit or cc-by-4.0."
        ) from error


def _validate_repo_id(repo: str) -> str:
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repo)
        _, _ = repo.split("/")
    except ValueError as error:
        raise InputError(f"'{repo}' is not a Hub id; write it as owner/name.") from error
    return repo
