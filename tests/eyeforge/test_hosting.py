"""The hosting configuration and the private temporary directory."""

import stat
import tempfile

from eyeforge.hosting import HostingConfig, create_private_directory


def test_default_host_is_loopback_unless_public():
    config = HostingConfig.from_options()
    assert (config.host, config.is_public) == ("127.0.0.1", False)
    assert HostingConfig.from_options(public=True).host == "0.0.0.0"


def test_spaces_and_non_loopback_hosts_are_public(monkeypatch):
    monkeypatch.delenv("SPACE_ID", raising=False)
    assert HostingConfig.from_options(public=True).is_public
    assert HostingConfig.from_options("0.0.0.0").is_public
    monkeypatch.setenv("SPACE_ID", "me/eyeforge")
    assert HostingConfig.from_options("127.0.0.1").is_public


def test_private_directory_is_deleted_on_exit_or_after_a_crash(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with create_private_directory() as active_directory:
        assert stat.S_IMODE(active_directory.stat().st_mode) == 0o700
        stale_directory = active_directory.with_name(active_directory.name + "-crashed")
        stale_directory.mkdir()
        (stale_directory / "in-use").touch()
        with create_private_directory():
            assert active_directory.is_dir() and not stale_directory.exists()
    assert not list(tmp_path.iterdir())
