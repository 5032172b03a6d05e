import pytest

from support.receiver import Receiver
from support.sinks import SECRET


@pytest.fixture
def receiver(monkeypatch):
    """HOOK_URL names it, with a path that is a secret, and HOOK_SECRET is a signing secret."""
    with Receiver() as server:
        monkeypatch.setenv("HOOK_URL", f"{server.url}/hidden-path")
        monkeypatch.setenv("HOOK_SECRET", SECRET)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
