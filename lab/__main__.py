"""`python3 -m lab build|start|stop`: what `make lab` and `make lab-stop` run."""

import argparse
import os
import sys
from pathlib import Path

from lab import LabError
from lab.guest import Guest
from lab.image import image_folder
from lab.qemu import Hardware

# Only these are ever removed, since the folder is the user's choice.
GUEST_FILES = (
    *("ssh_config", "known_hosts", "port", "root.qcow2", "nvme.img", "idle.asl", "idle.aml"),
    *("supervisor.pid", "qemu.pid", "qmp.sock", "qemu.log", "console.log"),
    *("esp.qcow2", "uefi-code.qcow2", "uefi-vars.qcow2", "qga.sock"),
)


def start(guest: Guest) -> None:
    if guest.pid:
        print("The lab is already running, with the hardware that it was started with.", file=sys.stderr)
        guest.wait_for_ssh()
    else:
        discard(guest)
        guest.prepare()
        print(f"Booting; the console is in {guest.folder / 'console.log'}", file=sys.stderr)
        guest.start(outlive=True)
    print(f"Log in:        ssh {guest.destination}")
    print(f"In a scenario: ssh: {guest.destination}")
    print("Stop it:       make lab-stop")


def stop(guest: Guest) -> None:
    was_running = guest.pid
    discard(guest)
    print("The lab is stopped and its disk discarded." if was_running else f"No lab is running in {guest.folder}.")


def discard(guest: Guest) -> None:
    if not (guest.folder / "root.qcow2").exists():
        if any((guest.folder / name).exists() for name in GUEST_FILES):
            raise LabError(f"{guest.folder} holds files that are not the lab's. Set BENCH_LAB_DIR to an empty folder.")
        return
    guest.stop()
    for name in GUEST_FILES:
        (guest.folder / name).unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python3 -m lab", description="A Debian guest under QEMU: see docs/contributing/lab.md."
    )
    parser.add_argument("action", choices=["build", "start", "stop"])
    parser.add_argument("--cpus", type=int, default=Hardware.cpus)
    parser.add_argument("--sockets", type=int, default=Hardware.sockets, help="each is one L3 group")
    parser.add_argument("--memory-mb", type=int, default=Hardware.memory_mb)
    parser.add_argument("--queues", type=int, default=Hardware.queues, help="multi0's most channels")
    parser.add_argument("--nvme-mb", type=int, default=Hardware.nvme_mb, help="0 leaves the NVMe disk out")
    parser.add_argument("--kvm", action="store_true", help="use KVM instead of software emulation")
    parser.add_argument("--full", action="store_true", help="the image with a second kernel, libvirt, tuned and more")
    parser.add_argument("--uefi", action="store_true", help="with --full: boot by OVMF and systemd-boot")
    parser.add_argument("--agent", action="store_true", help="with --full: run the guest agent")
    options = vars(parser.parse_args())
    action = options.pop("action")
    try:
        guest = Guest(os.environ.get("BENCH_LAB_DIR") or Path(__file__).parent.parent / ".lab", **options)
        if action == "build":
            print(image_folder(full=guest.hardware.full))
        elif action == "start":
            start(guest)
        else:
            stop(guest)
    except (LabError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
