"""Runs a guest's QEMU, and starts a new one each time the guest reboots.

Across a reset, QEMU keeps the code that it translated, and traps every write to the pages that held it. A reboot inside
one process therefore takes several times as long as a cold start.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from lab import taps
from lab.qemu import Hardware, command_line

DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]


def run_until_off(hardware: Hardware, folder: Path, port: int) -> bool:
    """Whether the guest asked to be started again."""
    queues = _tap_queues(hardware)
    command = [*DIE_WITH_PARENT, *command_line(hardware, folder, port, queues), "-no-reboot", "-qmp", "stdio"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=queues, bufsize=0) as qemu:
        assert qemu.stdin
        assert qemu.stdout
        for queue in queues:
            os.close(queue)
        reasons = []
        for message in map(json.loads, qemu.stdout):
            if "QMP" in message:
                qemu.stdin.write(b'{"execute": "qmp_capabilities"}\n')
            elif message.get("event") == "SHUTDOWN":
                reasons.append(message["data"]["reason"])
    return any(reason.endswith("reset") for reason in reasons)


def _tap_queues(hardware: Hardware) -> list[int]:
    if not hardware.spare_nics or hardware.queues == 1:
        return []
    try:
        return taps.open_queues(hardware.queues)
    except OSError as error:
        print(f"multi0 has one queue: more need a network namespace and a tap ({error})", file=sys.stderr)
        return []


def main(pid_file: str, port: str, hardware: str) -> None:
    Path(pid_file).write_text(str(os.getpid()))
    while run_until_off(Hardware(**json.loads(hardware)), Path(pid_file).parent, int(port)):
        pass


if __name__ == "__main__":
    main(*sys.argv[1:])
