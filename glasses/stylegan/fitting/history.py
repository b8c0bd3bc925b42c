"""Install and restore fits, with a backup of each replaced one. This module does not import PyTorch."""

import hashlib
from pathlib import Path

from eyebase.errors import InputError
from eyebase.files import get_home_directory, write_file
from glasses.stylegan.installation import ENGINE_NAME, get_contact_sheet_path, get_subspace_path
from glasses.subspace.subspace import Subspace

RESTORE_NOTE = "The fit that it replaced is kept; `eyeforge restore-fit` installs that one again."


def get_history_directory() -> Path:
    return get_home_directory() / "replaced-fits"


def install_fit(subspace: Subspace) -> Path | None:
    """Install `subspace`. Return the backup path of the fit that it replaced, or None if it replaced none."""
    path = get_subspace_path()
    data = subspace.to_bytes()
    previous = path.read_bytes() if path.is_file() else None
    if previous == data:
        return None
    backup = None
    if previous is not None:
        backup = get_history_directory() / f"{hashlib.sha256(previous).hexdigest()[:16]}.safetensors"
        write_file(backup, previous)
    write_file(path, data)
    get_contact_sheet_path(path).unlink(missing_ok=True)  # it shows the replaced fit
    return backup


def restore_fit(path: Path | None = None) -> Path | None:
    """Install the subspace at `path`, or the most recently replaced one. Return as `install_fit` does."""
    if path is None:
        backups = get_history_directory().glob("*.safetensors")
        path = max(backups, key=lambda backup: backup.stat().st_mtime_ns, default=None)
    if path is None:
        raise InputError(f"No {ENGINE_NAME} fit has been replaced on this machine, so there is none to restore.")
    subspace = Subspace.load(path)
    subspace.validate_engine(ENGINE_NAME)
    return install_fit(subspace)
