"""Writes to a real block device, in the guest: only to one that nothing else uses."""

import contextlib

import pytest

from bench.hosts import HostSpec, open_host
from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.workloads.fio.workload import Fio
from tests.support.workloads import job, session, values

pytestmark = pytest.mark.lab
IMAGE = "/var/tmp/fio-test.img"
LINK = "/dev/fio-test:0"


@pytest.fixture
def lent(lab):
    host = open_host(HostSpec("guest", lab.destination))
    yield session(hosts=[host], allowed=frozenset({Consent.WRITES}))
    host.close()


@pytest.fixture
def disk(lab):
    device = lab.run(f"truncate -s 16M {IMAGE}; losetup -Pf --show {IMAGE}").strip()
    yield device
    lab.run(f"losetup -d {device}; rm -f {IMAGE} {LINK}")


@contextlib.contextmanager
def during(lab, start, end):
    lab.run(start)
    try:
        yield
    finally:
        lab.run(end)


def refusal(lent, filename, **options):
    with pytest.raises(BenchError) as raised:
        Fio().prepare(job(host="guest", filename=filename, **{"rw": "write", **options}), lent)
    return str(raised.value)


def test_a_held_device_is_never_written(lab, lent, disk):
    part = f"{disk}p1"
    lab.run(f"addpart {disk} 1 2048 20480; mkfs.ext4 -q {part}")
    with during(lab, f"mount {part} /mnt", "umount /mnt"):
        assert "mounted on /mnt" in refusal(lent, part)
        assert "mounted on /mnt" in refusal(lent, disk)
    hidden = f"systemd-run -q -u hidden -p PrivateMounts=yes sh -c 'mount {part} /mnt; sleep 999'"
    mounted = "until grep -qs ' /mnt ' /proc/[0-9]*/mountinfo; do sleep 0.2; done"
    with during(lab, f"{hidden}; {mounted}", "systemctl stop hidden"):
        assert "in use" in refusal(lent, part)
    with during(lab, f"mkswap -q {part}; swapon {part}", f"swapoff {part}"):
        assert "swap" in refusal(lent, disk)
    with during(lab, f"sleep 999 < {disk} > /dev/null 2>&1 & echo $! > /run/holder", "kill $(cat /run/holder)"):
        assert "has it open" in refusal(lent, part)
    assert f"backs {disk}" in refusal(lent, IMAGE)
    assert "signature" in refusal(lent, part, rw="read", offset="1M", if_empty="fill")


def test_an_empty_device_is_waited_for_filled_and_written(lab, lent, disk):
    lab.run(f"(sleep 2; ln -s {disk} {LINK}) > /dev/null 2>&1 &")
    tool = Fio()
    tool.prepare(job(host="guest", filename=LINK, size="4M", if_empty="fill"), lent)
    assert int(lab.run(f"head -c 4M {disk} | tr -d '\\0' | wc -c")) > 0.98 * (4 << 20)
    writing = job(host="guest", filename=LINK, rw="randwrite", size="4M", measure=1)
    for _ in range(2):
        tool.prepare(writing, lent)
        assert values(tool.run(writing, lent), "write")["iops"] > 0
    assert lab.run(f"tail -c 12M {disk} | tr -d '\\0' | wc -c").strip() == "0"
    assert tool.describe(writing, lent)["guest"]["facts"]["disk under test"].startswith(disk)
