"""For tests of hosts and clouds, whose SDKs would look for credentials and servers elsewhere if they could."""

import os
import socket

import pytest

_AMBIENT = ("AWS_", "CLOUD_ML_", "OLLAMA_", "OPENROUTER_", "GCE_", "GCLOUD_")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, tmp_path):
    """Any other address is refused before it is looked up or connected to, and fails the test."""
    for name in list(os.environ):
        if name.startswith(_AMBIENT) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    strays = []

    def guard(owner, name, host_in):
        original = getattr(owner, name)

        def guarded(*args, **kwargs):
            if (host := host_in(*args, **kwargs)) != "127.0.0.1":
                strays.append(host)
                raise OSError(f"{host} is not the loopback server")
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda host, *_, **__: host)
    for name in ("connect", "connect_ex"):
        guard(socket.socket, name, lambda _, address: address[0] if isinstance(address, tuple) else "127.0.0.1")
    yield
    assert not strays
