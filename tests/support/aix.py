"""A stand-in for an AIX partition: a real sshd whose logins have ksh as sh, POSIX tools only, and aix.ksh's commands.

As root it also has an empty /proc and /sys. Its addresses are loopback ones, so fio and iperf3 run for real.
"""

import shutil
import subprocess
from pathlib import Path

from tests.support.sshd import Sshd

_POSIX = """awk basename cat chmod cmp cp cut date dd df dirname env expr find head id kill ln ls mkdir mv nohup od rm
    rmdir sort sync tail tee touch tr uniq wc"""
_STAND_INS = "uname oslevel lsdev lsattr chdev mkdev ifconfig netstat route lparstat entstat ps"
# Arguments that only GNU's versions take.
_GNU_ONLY = {"grep": "--?*|-*([a-zA-Z])[aoHPZzrm]*", "sed": "--?*|-[irzE]*", "xargs": "-[0r]*", "sleep": "*.*"}
_HIDE = 'mount --rbind /proc "$0/proc" && mount -t tmpfs none /proc && mount -t tmpfs none /sys && exec "$@"'


class Partition(Sshd):
    """bench logs in over en0. ent1 is the adapter under test, with an alias, a route and options set by hand."""

    def __init__(self, folder, address):
        self.files, programs = Path(folder), Path(folder, "bin")
        programs.mkdir(parents=True)
        ksh = shutil.which("ksh")
        (programs / "sh").symlink_to(ksh)
        for name in (*_POSIX.split(), "fio", "iperf3"):
            (programs / name).symlink_to(shutil.which(name))
        scripts = dict.fromkeys(_STAND_INS.split(), Path(__file__).with_suffix(".ksh").read_text())
        for name, pattern in _GNU_ONLY.items():
            refuse = f'for word; do case $word in {pattern}) print "{name}: bad option $word" >&2; exit 2; esac; done'
            scripts[name] = f'{refuse}\nexec {shutil.which(name)} "$@"\n'
        for name, text in scripts.items():
            (programs / name).write_text(f"#!{ksh}\n{text}")
            (programs / name).chmod(0o755)
        self.environment = {"PATH": str(programs), "AIX": str(folder)}
        self._furnish(address)
        hides = subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0
        (self.files / "proc").mkdir() if hides else (self.files / "proc").symlink_to("/proc")
        wrapper = ["unshare", "--mount", "sh", "-c", _HIDE, str(folder)] if hides else []
        super().__init__(self.files / "ssh", environment=self.environment, wrapper=wrapper)

    def put(self, files):
        for name, text in files.items():
            (self.files / name).write_text(f"{text}\n")

    def text(self, name):
        return (self.files / name).read_text().strip() if (self.files / name).exists() else ""

    def run(self, script):
        command = [self.files / "bin/sh", "-ec", script]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, check=True).stdout

    def snapshot(self):
        return self.run("lsattr -El ent1; cat $AIX/en1.state; ifconfig -a; netstat -rn; netstat -in")

    def _furnish(self, address):
        for adapter in ("ent0", "ent1"):
            self.put({f"{adapter}.queues_rx": 0, f"{adapter}.queues_tx": 12, f"{adapter}.rx_pool_policy": "new"})
        self.put({"allowed.queues_rx": "0...32 (+4)", "allowed.queues_tx": "0...64 (+4)"})
        self.put({"allowed.rx_pool_policy": "new\nlegacy", "proc0.type": "PowerPC_POWER10", "sys0.realmem": 8388608})
        self.put({"en0.flags": "UP,", "en0.mtu": 1500, "en0.options": "rfc1323 1", "en1.netaddr": address})
        self.put({"en0.addresses": "\tinet 127.0.0.1 netmask 0xffffff00 broadcast 127.0.0.255"})
        self.run(
            """: > $AIX/routes; chdev -l en1 -a state=up; mkdev -l inet0
            ifconfig en1 inet 127.0.2.9 netmask 255.255.255.0 broadcast 127.0.2.255 alias
            ifconfig en1 mtu 9000; ifconfig en1 tcp_sendspace 524288
            route add -net 10.8.0.0 -netmask 255.255.0.0 127.0.1.253; route add -host 10.7.7.7 127.0.1.253"""
        )
