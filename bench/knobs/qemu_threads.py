"""Where a VM's vCPUs and IOThreads run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import ClassVar, Self, TypeVar

from pydantic import Field, model_validator

from bench.hosts import CommandFailed, Host
from bench.knobs import PLAIN_WORDS, Change, Knob, NotYet, Persistence, Reading, ReadResult, Setting, Unreadable
from bench.knobs.cpu import online_cpus
from bench.model.arguments import Arguments, CpuList
from bench.model.cpusets import format_cpu_list, parse_cpu_list
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.hypervisor import STORED_FORMS, Hypervisor, VmName, all_hypervisors, hypervisor_for, hypervisor_of
from bench.system.programs import require_program
from bench.system.qemu import Qemu, Thread, still_runs_command


class ThreadArguments(Arguments):
    vm: VmName | None = Field(None, description="The VM's id or name on its hypervisor.")
    qmp: str | None = Field(None, description="Or the path of any QEMU's QMP socket.")
    cpus: CpuList = Field(description="CPUs of the host.")

    @property
    def owner(self) -> str:
        return f"VM {self.vm}" if self.vm else f"QEMU {self.qmp}"

    @model_validator(mode="after")
    def _names_one_qemu(self) -> Self:
        if bool(self.vm) == bool(self.qmp):
            raise ValueError("Give either `vm`, a VM's id or name, or `qmp`, the path of a QEMU's QMP socket.")
        return self


class IoThreadArguments(ThreadArguments):
    disk: str = Field("", description="The disk that it serves, as the hypervisor names it, such as scsi1 or vdb.")
    id: str | None = Field(None, description="Or the IOThread's id in QEMU.")

    def iothread(self, host: Host) -> str | None:
        if self.id:
            return self.id
        if self.vm:
            return hypervisor_of(self.vm).iothread_of(host, self.vm, self.disk)
        # A hypervisor's VM may be named by its socket.
        return _hypervisor_of_disk(self.disk).iothread_of(host, "", self.disk)

    @model_validator(mode="after")
    def _names_one_thread(self) -> Self:
        if bool(self.disk) == bool(self.id):
            raise ValueError("Give either `disk`, a VM's disk, or `id`, the IOThread's id in QEMU.")
        if self.disk:
            (hypervisor_of(self.vm) if self.vm else _hypervisor_of_disk(self.disk)).disk_name(self.disk)
        return self


def _hypervisor_of_disk(disk: str) -> Hypervisor:
    for hypervisor in all_hypervisors():
        with contextlib.suppress(ValueError):
            hypervisor.disk_name(disk)
            return hypervisor
    raise ValueError(f"'{disk}' is not a VM's disk. Give the IOThread's `id`.")


ArgumentsT = TypeVar("ArgumentsT", bound=ThreadArguments)


class _ThreadAffinity(Knob[ArgumentsT]):
    needs_root = False  # the owner of a plain QEMU may pin it
    machine_wide = True
    stored_forms: ClassVar = {"qmp": PLAIN_WORDS, **STORED_FORMS}

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        results: dict[Setting, ReadResult] = {}
        for qemu in set(map(_qemu_of, settings)):
            own = [each for each in settings if _qemu_of(each) == qemu]
            try:
                threads = qemu.threads(host)
            except CommandFailed as error:
                results |= dict.fromkeys(own, Unreadable(str(error)))
                continue
            for setting in own:
                if threads is None and host.run(still_runs_command(setting.where.get("seen", "")), check=False).ok:
                    results[setting] = Unreadable(f"the {qemu.title} still runs, but no longer answers")
                elif threads and (thread := threads.get(setting.where["thread"])):
                    results[setting] = Reading(thread.cpus)
        return results

    def write_command(self, setting: Setting, value: str) -> str:
        return _qemu_of(setting).pin_command(setting.where["thread"], value, setting.where.get("seen", ""))

    def permanent_command(self, setting: Setting, value: str) -> str:
        return _qemu_of(setting).permanent_command(setting.where["thread"], value, setting.where.get("seen", ""))

    def undo_command(self, setting: Setting, value: str) -> str:
        """`bench persist` takes permanent pins away with their hook."""
        return self.write_command(setting, value)

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        if vm := setting.where.get("vm"):
            return Persistence(vm=vm, optional=True, restart_with=hypervisor_of(vm).how_to_restart(vm))
        caveat = "A QEMU named by its socket has no hook script: run apply.sh again each time that it has started."
        return Persistence(optional=True, caveat=caveat)

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return set(parse_cpu_list(wanted)) == set(parse_cpu_list(found))

    def _look(self, host: Host, arguments: ArgumentsT) -> tuple[dict[str, str], dict[str, Thread]]:
        """What leads to the QEMU, and its threads."""
        online_cpus(host, arguments.cpus)
        require_program(host, "taskset", "util-linux")
        vm, socket = arguments.vm, str(arguments.qmp)
        where = {**hypervisor_for(host, vm).locate(host, vm), "vm": vm} if vm else {"qmp": socket}
        if "qmp" in where:
            require_program(host, "perl", "perl-base")
        if (threads := _qemu_at(where).threads(host)) is not None:
            return where, threads
        if vm:
            raise BenchError(
                f"The QEMU of VM {vm} cannot be seen on {host.name}. See that it runs, and log in as root."
            )
        raise BenchError(f"No QEMU listens on {socket}. Start it with -qmp unix:{socket},server=on,wait=off.")

    def _setting(self, arguments: ArgumentsT, qemu: Mapping[str, str], thread: str, seen: Thread) -> Setting:
        title = thread.replace("vcpu:", "vCPU ").removeprefix("iothread:")
        where = {**qemu, "thread": thread, "seen": seen.mark}
        return Setting(self.name, f"{arguments.owner} {title} affinity", where, transient=True)


class VcpuAffinity(_ThreadAffinity[ThreadArguments]):
    """Pin each vCPU of a VM to one host CPU.

    vCPU 0 goes to the first of `cpus`, vCPU 1 to the second, and so on. Pinning ends with the QEMU process.
    """

    name = "vcpu_affinity"
    arguments = ThreadArguments
    example = "{vm: $vm, cpus: 4-7}"

    def find(self, host: Host, arguments: ThreadArguments) -> Sequence[Change]:
        where, threads = self._look(host, arguments)
        vcpus = _vcpus(threads)
        if not vcpus:
            raise BenchError(f"{arguments.owner} has no thread for each vCPU. Start it with KVM.")
        if len({threads[vcpu].id for vcpu in vcpus}) < len(vcpus) and len(arguments.cpus) > 1:
            raise BenchError(
                f"{arguments.owner} runs all its vCPUs in one thread. Give one CPU, or start it with KVM or with "
                "-accel tcg,thread=multi."
            )
        pairs = zip(vcpus, cycle(arguments.cpus))
        return [Change(self._setting(arguments, where, vcpu, threads[vcpu]), str(cpu)) for vcpu, cpu in pairs]

    def check(self, host: Host, arguments: ThreadArguments, run_seconds: float) -> Iterator[Finding]:
        try:
            count = len(_vcpus(self._look(host, arguments)[1]))
        except BenchError:
            return  # `find` says why
        if count > len(arguments.cpus):
            yield Finding(
                f"{arguments.owner} has {count} vCPUs for {len(arguments.cpus)} host CPUs, so some will share one. "
                "Name more CPUs, or give the VM fewer."
            )


class IoThreadAffinity(_ThreadAffinity[IoThreadArguments]):
    """Pin one IOThread of a VM.

    An earlier step may be what gives the disk its IOThread. Pinning ends with the QEMU process.
    """

    name = "iothread_affinity"
    arguments = IoThreadArguments
    example = "{vm: $vm, disk: $disk, cpus: 2}"
    cpu_arguments = ("cpus",)

    def find(self, host: Host, arguments: IoThreadArguments) -> Sequence[Change]:
        where, threads = self._look(host, arguments)
        thread = f"iothread:{(name := arguments.iothread(host) or arguments.disk)}"
        if thread not in threads:
            others = ", ".join(name.partition(":")[2] for name in threads if name.startswith("iothread:")) or "none"
            if arguments.vm and arguments.disk:
                raise NotYet(f"{arguments.owner}'s {arguments.disk} has no IOThread until a step gives it iothread=1.")
            raise BenchError(f"{arguments.owner} has no IOThread '{name}'. It has: {others}.")
        return [Change(self._setting(arguments, where, thread, threads[thread]), format_cpu_list(arguments.cpus))]


def _qemu_of(setting: Setting) -> Qemu:
    return _qemu_at(setting.where)


def _qemu_at(where: Mapping[str, str]) -> Qemu:
    return hypervisor_of(where["vm"]).qemu(where) if "vm" in where else Qemu.on_socket(where["qmp"])


def _vcpus(threads: Mapping[str, Thread]) -> list[str]:
    return sorted((name for name in threads if name.startswith("vcpu:")), key=lambda name: int(name.partition(":")[2]))
