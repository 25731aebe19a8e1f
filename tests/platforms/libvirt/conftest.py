import pytest

from bench.hosts import HostSpec, LocalHost
from tests.support.libvirt import temporary_libvirt


@pytest.fixture
def libvirt(monkeypatch):
    with temporary_libvirt(monkeypatch) as daemon:
        yield daemon


@pytest.fixture
def host():
    return LocalHost(HostSpec("kvm"))
