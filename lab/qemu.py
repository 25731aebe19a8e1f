"""A guest's hardware, and the QEMU command line that makes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import LabError


@dataclass(frozen=True)
class Hardware:
    cpus: int = 2
    sockets: int = 1  # each is one L3 group
    memory_mb: int = 1024
    kvm: bool = False
    full: bool = False  # the image with a second kernel, libvirt, tuned and more
    uefi: bool = False  # boot by OVMF and systemd-boot
    agent: bool = False  # the guest agent's channel, on qga.sock. The agent starts when it sees that
    spare_nics: bool = True
    queues: int = 4  # multi0's most channels
    nvme_mb: int = 256  # 0: no NVMe disk
    idle_states: bool = True
    spare_backend: str = "user,restrict=on,net=10.0.3.0/24"  # spare0's -netdev
    extra: Sequence[str] = ()  # more arguments for QEMU

    def __post_init__(self) -> None:
        if (self.uefi or self.agent) and not self.full:
            raise LabError("Only the full image has systemd-boot and the guest agent. Add the option `full`.")
        if not 1 <= self.cpus <= 255:
            raise LabError(f"A guest has 1 to 255 CPUs, not {self.cpus}.")
        if self.sockets < 1 or self.cpus % self.sockets:
            raise LabError(f"{self.cpus} CPUs cannot be shared equally among {self.sockets} sockets.")
        if self.memory_mb < 256:
            raise LabError(f"A guest needs at least 256 MiB of memory, not {self.memory_mb}.")
        if not 1 <= self.queues <= 64:
            raise LabError(f"multi0 has 1 to 64 queues, not {self.queues}.")


def command_line(hardware: Hardware, folder: Path, port: int, tap_queues: Sequence[int] = ()) -> list[str]:
    """QEMU stays in the foreground. The guest's files must be in the folder: see Guest.prepare."""

    def file(name: str) -> str:
        return str(folder / name).replace(",", ",,")

    command = ["qemu-system-x86_64", "-name", "bench-lab,debug-threads=on", "-nodefaults", "-display", "none"]
    command += ["-machine", "q35,sata=off,smbus=off", "-m", str(hardware.memory_mb)]
    # Before QEMU 8.1, one CPU's thread may run code that another has just patched. Linux 6.12 then panics on an int3.
    threads = "single" if hardware.full else "multi"
    command += ["-accel", "kvm", "-cpu", "host"] if hardware.kvm else ["-accel", f"tcg,thread={threads}"]
    command += ["-smp", f"{hardware.cpus},sockets={hardware.sockets},cores={hardware.cpus // hardware.sockets}"]
    command += ["-pidfile", str(folder / "qemu.pid"), "-qmp", f"unix:{file('qmp.sock')},server=on,wait=off"]
    command += ["-chardev", f"file,id=console,append=on,path={file('console.log')}", "-serial", "chardev:console"]
    command += ["-drive", f"if=none,id=root,format=qcow2,cache=unsafe,file={file('root.qcow2')}"]
    command += ["-device", "virtio-blk-pci,drive=root,bootindex=1", "-device", "virtio-rng-pci"]
    command += _nic("mgmt0", f"user,restrict=on,hostfwd=tcp:127.0.0.1:{port}-10.0.2.15:22", "virtio-net-pci", 2)
    if hardware.spare_nics:
        command += _nic("spare0", hardware.spare_backend, "e1000e", 3)
        if tap_queues:
            model = f"virtio-net-pci,mq=on,vectors={2 * len(tap_queues) + 2}"
            command += _nic("multi0", "tap,fds=" + ":".join(map(str, tap_queues)), model, 4)
        else:
            command += _nic("multi0", "user,restrict=on,net=10.0.4.0/24", "virtio-net-pci", 4)
    if hardware.nvme_mb:
        command += ["-drive", f"if=none,id=nvme,format=raw,cache=unsafe,file={file('nvme.img')}"]
        command += ["-device", "nvme,drive=nvme,serial=lab-nvme"]
    if hardware.uefi:
        command += ["-drive", f"if=pflash,format=qcow2,readonly=on,file={file('uefi-code.qcow2')}"]
        command += ["-drive", f"if=pflash,format=qcow2,file={file('uefi-vars.qcow2')}"]
        command += ["-drive", f"if=none,id=esp,format=qcow2,cache=unsafe,file={file('esp.qcow2')}"]
        command += ["-device", "virtio-blk-pci,drive=esp,bootindex=0"]
    if hardware.agent:
        command += ["-chardev", f"socket,id=qga,path={file('qga.sock')},server=on,wait=off"]
        command += ["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=qga,name=org.qemu.guest_agent.0"]
    if hardware.idle_states:
        command += ["-acpitable", f"file={file('idle.aml')}"]
    return [*command, *map(str, hardware.extra)]


def _nic(name: str, backend: str, model: str, network: int) -> list[str]:
    """The guest takes the interface's name and its address, 10.0.NETWORK.15, from the MAC address."""
    mac = f"52:54:00:00:{network:02x}:0f"
    return ["-netdev", f"{backend},id={name}", "-device", f"{model},netdev={name},mac={mac},romfile="]
