import json

import pytest

from bench.results.analyses import Analyses
from bench.store import open_store


@pytest.fixture
def store():
    with open_store(create=True) as opened:
        yield opened


@pytest.fixture
def compare(store):
    """Of two states as the user names them."""

    def run(base="baseline", new="tuned", **choices):
        analyses = Analyses(store, **choices)
        return analyses.compare(*analyses.resolve(base, new))

    return run


@pytest.fixture
def as_json(bench_here):
    """A command's output, read as strict JSON."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return lambda *arguments: json.loads(bench_here(*arguments, "--json").stdout, parse_constant=refuse)
