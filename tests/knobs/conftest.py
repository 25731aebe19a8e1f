import pytest

from bench.hosts import LocalHost
from tests.support.knobs import TreeHost


@pytest.fixture
def local():
    return LocalHost()


@pytest.fixture
def tree(tmp_path):
    return TreeHost(tmp_path / "tree")
