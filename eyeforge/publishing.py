"""Publishes a subspace or a translator to the Hub: its file, under the name that the loaders request, and a card."""

from pathlib import Path
from typing import Any

from jinja2 import Template
from safetensors import SafetensorError, safe_open

from eyebase.errors import InputError, ModelError
from eyebase.files import ASSETS_DIRECTORY
from eyebase.models.hub import MODEL_TAG, HubReference
from eyebase.models.hub_upload import Publication, upload_model

# The file's name in the repository, its local path, and the variables of assets/model-card.md
type _ModelDescription = tuple[str, Path, dict[str, Any]]


def publish_model(
    source: Path, repo: str, data: str = "", licence: str = "unknown", public: bool = False, update: bool = False
) -> Publication:
    """Upload `source`, a subspace file, a translator file or a run directory. `data` describes its training data."""
    if not source.exists():
        raise InputError(f"There is no file or directory {source}; check the path.")
    file_name, path, card_values = _describe_subspace(source) if _is_subspace(source) else _describe_translator(source)
    template = Template((ASSETS_DIRECTORY / "model-card.md").read_text(), trim_blocks=True, keep_trailing_newline=True)

    def render_card(reference: HubReference) -> str:
        return template.render(reference=reference, tag=MODEL_TAG, data=data, licence=licence, **card_values)

    return upload_model(repo, {file_name: path.read_bytes()}, render_card, public, update)


def _is_subspace(source: Path) -> bool:
    if source.is_dir():
        return False
    try:
        with safe_open(source, "numpy") as file:
            return "eyeforge.subspace" in (file.metadata() or {})
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{source} is damaged, or neither a subspace nor a translator; name one of those.") from error


def _describe_subspace(path: Path) -> _ModelDescription:
    from glasses.subspace.subspace import HUB_FILE, Subspace

    subspace = Subspace.load(path)
    axes = list(zip(subspace.labels, subspace.variance, strict=True))
    return HUB_FILE, path, {"subspace": subspace, "axes": axes}


def _describe_translator(source: Path) -> _ModelDescription:
    """Select only the model file of a run directory, because its sample sheets show real people's eyes."""
    from eyeseg import Translator
    from eyeseg.model_files import MODEL_FILE, find_model

    path = find_model(source, "translator")
    translator = Translator.load(path, "cpu")
    parameter_count = sum(parameter.numel() for parameter in translator.generator.parameters())
    return MODEL_FILE, path, {"translator": translator, "parameter_count": parameter_count}
