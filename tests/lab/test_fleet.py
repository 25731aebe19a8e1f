"""Twenty hosts in network namespaces. They need no guest, only more time than `make test` has."""

import pytest

from tests.support.fleet_hosts import Cluster, rehearse

pytestmark = pytest.mark.lab_long


def test_twenty_hosts(hosts_of, bench, monkeypatch):
    rehearse(hosts_of(20), bench, monkeypatch)


def test_twenty_hosts_on_dask(hosts_of, bench, monkeypatch, postgres, tmp_path):
    hosts = hosts_of(20)
    hosts.db = postgres.new_database()
    with Cluster(tmp_path, workers=4, threads=8) as cluster:
        rehearse(hosts, bench, monkeypatch, cluster)
