"""What only a real system can show of the safety core: other users, sudo, a cut link and a reboot."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

SWAPPINESS = "cat /proc/sys/vm/swappiness"
LEFT_BEHIND = "find /var/lib/bench /var/tmp /etc/systemd/system /home/tester -name 'bench-*' -o -name 'undo-*'"


def scenario(name, host, items, when, **more):
    """Its tool waits, once the shell text `when` is true, until the test makes /tmp/go."""
    run = f"""if {when}; then touch /tmp/held; until [ -e /tmp/go ]; do sleep 1; done; fi; echo '{{"iops": 1}}'"""
    document = {
        "name": name,
        "hosts": {"guest": host},
        "workloads": {"w": {"tool": "command", "host": "guest", "run": run, "timeout": "20m"}},
        "warmup": 0,
        "measure": 0.1,
        "rounds": 1,
        "telemetry": "off",
        "steps": [{"name": "tuned", "host": "guest", "apply": items}],
        **more,
    }
    Path(f"{name}.yaml").write_text(json.dumps(document))
    return f"{name}.yaml"


@contextlib.contextmanager
def held_run(guest, *arguments):
    command = [sys.executable, "-m", "bench", "run", *arguments, "--yes"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: run.poll() is not None or guest.ssh("sleep 1; ls /tmp/held").stdout, "the hold", 1200)
            assert run.poll() is None, run.stderr.read()
            yield run
        finally:
            run.kill()
            guest.run("rm -f /tmp/held /tmp/go")


def receipt(guest):
    def read():
        text = guest.ssh("sleep 1; cat /var/lib/bench/*.receipt").stdout
        return text.endswith("end\n") and text

    return wait_until(read, "the lease to run out", 900)


@pytest.mark.lab
def test_root_and_another_user_never_hold_one_file(lab, bench):
    lab.run("mkdir -p /srv; echo 1 > /srv/shared; chown tester /srv/shared")
    item = {"file": {"/srv/shared": "2"}}
    mine = scenario("mine", {"ssh": lab.user_destination}, [item], "grep -q 2 /srv/shared")
    roots = scenario("roots", {"ssh": lab.destination}, [{"file": {"/srv/shared": "3"}}], "grep -q 3 /srv/shared")
    for first, second, user in ((mine, roots, "tester"), (roots, mine, "root")):
        with held_run(lab, first, "--db", f"{user}.db") as run:
            assert f"{user}.db by {user}" in bench("run", second, "--yes", code=2).stderr
            lab.run("touch /tmp/go")
            assert run.wait() == 0
    assert lab.run(f"cat /srv/shared; rm /srv/shared; {LEFT_BEHIND}") == "1"


@pytest.mark.lab
def test_restore_without_sudo_after_a_sudo_run_is_no_success(lab, bench):
    before, host = lab.run(SWAPPINESS), {"ssh": lab.user_destination, "sudo": True}
    with held_run(lab, scenario("sudo", host, [{"sysctl": {"vm.swappiness": 7}}], f"[ $({SWAPPINESS}) = 7 ]")):
        pass
    assert "--sudo` puts it back" in bench("restore", "--ssh", lab.user_destination, code=3).stderr
    bench("restore", "--ssh", lab.user_destination, "--sudo")
    assert lab.run(f"{SWAPPINESS}; {LEFT_BEHIND}") == before
    assert "were not checked" in bench("restore", "--ssh", lab.user_destination).stderr


@pytest.mark.lab
def test_a_host_whose_link_is_cut_stops_the_tool_and_puts_itself_back(lab, monkeypatch):
    """The guest takes its own link down, and up again only once it is as it was."""
    monkeypatch.setenv("BENCH_LEASE", "3s")
    before = lab.run(SWAPPINESS)
    path = scenario("cut", {"ssh": lab.destination}, [{"sysctl": {"vm.swappiness": 7}}], f"[ $({SWAPPINESS}) = 7 ]")
    cut = f"""sleep 1; ip link set mgmt0 down; n=300
        until grep -qsx end /var/lib/bench/*.receipt || [ $((n -= 1)) = 0 ]; do sleep 1; done
        ({SWAPPINESS}; grep -ls BENCH_TRIAL=. /proc/*/environ) > /tmp/seen; ip link set mgmt0 up"""
    with held_run(lab, path) as run:
        lab.run("cat > /tmp/cut; setsid -f sh /tmp/cut </dev/null >/dev/null 2>&1", stdin=cut)
        said = run.communicate()[1]
        assert run.returncode == 1 and "lease ran out" in said and "Restored and read back" in said, said
    assert lab.run(f"cat /tmp/seen; rm /tmp/seen /tmp/cut; {LEFT_BEHIND}") == before


@pytest.mark.lab_long
def test_the_lease_outlives_a_reboot_into_mitigations_off_and_makes_no_reboot_itself(new_guest, bench, monkeypatch):
    monkeypatch.setenv("BENCH_LEASE", "3s")
    guest = new_guest()
    guest.run("echo 1 > /etc/tuned-by-bench")
    files = "cksum /boot/grub/grub.cfg /etc/tuned-by-bench; find /etc/default /etc/systemd/system | sort"
    before, boot = guest.run(files), guest.wait_for_ssh()
    items = [{"file": {"/etc/tuned-by-bench": "2"}}, {"kernel_cmdline": "mitigations=off"}]
    path = scenario("off", {"ssh": guest.destination}, [], "false", baseline={"host": "guest", "apply": items[:1]})
    document = json.loads(Path(path).read_text())
    document["steps"][0]["apply"] = items[1:]
    Path(path).write_text(json.dumps(document))
    command = [sys.executable, "-m", "bench", "run", path, "--yes", "--allow", "reboots,insecure"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        assert any("Rebooting guest" in line for line in run.stderr)
        pid = guest.pid
        wait_until(lambda: guest.pid != pid, "the guest to go down", 600)
        run.kill()
    boot = guest.wait_for_ssh(other_than=boot)
    assert "undone kernel parameter mitigations" in receipt(guest)
    wait_until(lambda: guest.run(files) == before, "the unit to remove itself")
    assert "mitigations=off" in guest.run("cat /proc/cmdline") and guest.wait_for_ssh() == boot
    assert "a reboot may be due" in bench("status").stdout
    assert "only a reboot is missing" in bench("restore", code=3).stderr
    bench("restore", "--allow", "reboots", timeout=1800)
    assert "mitigations" not in guest.run(f"cat /proc/cmdline; {LEFT_BEHIND}") and guest.run(LEFT_BEHIND) == ""
