"""Linux limits one argument to 128 KiB, and the commands for a NIC of 256 queues are far longer.

The NIC is a made-up tree, mounted over the real folders for one sshd alone.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.knobs import TreeHost
from tests.support.sshd import Sshd
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab_long  # it needs no guest, but takes long

QUEUES = 256
FOLDERS = ("/sys/class/net", "/sys/devices/system/cpu/online", "/proc/irq", "/proc/interrupts")
# A change of channels resets the masks and affinities.
ETHTOOL = r"""case $1 in
-l) printf 'Pre-set maximums:\nCombined: 256\nCurrent hardware settings:\nCombined: %s\n' $(cat $TREE/channels) ;;
-L) echo $4 > $TREE/channels
  for file in $TREE/sys/class/net/fast0/queues/*/*; do echo 0 > $file; done
  for file in $TREE/proc/irq/*/smp_affinity_list; do echo 0 > $file; done ;;
*) exit 1
esac"""


@pytest.fixture
def nic(tmp_path):
    if os.geteuid() != 0 or subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("a mount namespace needs root")
    tree = TreeHost(tmp_path / "tree")
    irqs = {100 + queue: f"mlx5_comp{queue}@pci:0000:01:00.0" for queue in range(QUEUES)}
    tree.add_port("fast0", "pci0000:00/0000:01:00.0", irqs)
    for queue in range(QUEUES):
        folder = "/sys/class/net/fast0/queues"
        tree.put({f"{folder}/rx-{queue}/rps_cpus": "1", f"{folder}/tx-{queue}/xps_cpus": "3"})
    tree.put({"channels": str(QUEUES)})
    tree.program("ethtool", ETHTOOL)
    mounts = "".join(f"mount --bind {tree.root}{each} {each} && " for each in FOLDERS)
    environment = {"PATH": f"{tree.root}/bin:{os.environ['PATH']}", "TREE": tree.root}
    wrapper = ["unshare", "-m", "sh", "-c", f'{mounts}exec "$@"', "sh"]
    server = Sshd(tmp_path / "sshd", environment=environment, wrapper=wrapper).start()
    yield tree, server
    server.stop()


def test_a_host_tunes_256_queues_and_puts_them_back_by_itself(nic, bed, bench):
    tree, server = nic
    before = tree.snapshot("/sys", "/proc")
    items = [
        {"nic_channels": {"interface": "fast0", "queues": QUEUES - 1}},
        {"irq_affinity": {"interface": "fast0", "cpus": "1,2", "spread": True}},
        *({knob: {"interface": "fast0", "cpus": "2"}} for knob in ("rps", "xps")),
    ]
    tuned = f"grep -qx 4 {tree.root}/sys/class/net/fast0/queues/tx-255/xps_cpus"
    scenario = {
        "name": "many",
        "hosts": {"box": {"ssh": server.destination}},
        "workloads": {"w": {"tool": "command", "host": "box", "run": f"! {tuned} || sh {bed.folder}/tool trial"}},
        "steps": [{"name": "tuned", "host": "box", "apply": items}],
        "warmup": 0,
        "measure": 0.1,
        "rounds": 1,
    }
    Path("many.yaml").write_text(json.dumps(scenario))
    bed.hold_at("trial 1 1")
    run = bed.start("run", "many.yaml", "--yes", "--allow=restarts", env={**os.environ, "BENCH_LEASE": "2s"})
    wait_until(lambda: (bed.folder / "held").exists() or run.poll() is not None, "the tuned trial", 300)
    assert run.poll() is None, run.stderr.read()
    assert tree.text("/proc/irq/355/smp_affinity_list") == "2"
    (undo,) = server.state_dir.glob("undo-*.sh")
    assert undo.stat().st_size > 256 << 10

    run.kill()
    receipts = lambda: "".join(each.read_text() for each in server.state_dir.glob("*.receipt"))  # noqa: E731
    wait_until(lambda: receipts().endswith("end\n"), "the host's own undo", 300)
    assert (tree.snapshot("/sys", "/proc"), tree.text("channels")) == (before, str(QUEUES))
    bench("restore")
    assert not undo.exists()
