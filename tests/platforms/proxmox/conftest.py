import os

import pytest

from bench.hosts import HostSpec, LocalHost
from tests.support.proxmox import temporary_node


@pytest.fixture
def pve(monkeypatch):
    """Makes this machine look like a Proxmox node, for this test's commands only."""
    with temporary_node() as node:
        monkeypatch.setenv("PATH", f"{node.bin}:{os.environ['PATH']}")
        yield node


@pytest.fixture
def host():
    return LocalHost(HostSpec("pve"))
