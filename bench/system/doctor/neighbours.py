"""What else is at work: daemons that move settings, other load, and a hypervisor that takes CPU time."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bench.model.cpusets import name_cpus
from bench.system.doctor.diagnosis import Diagnosis, HostView
from bench.system.proc_stat import CpuTime, parse_cpu_times, time_between

_DAEMONS = {
    "irqbalance": "it may move the NIC's interrupts to other CPUs in mid-trial",
    "tuned": "it may change governors, sysctls and IRQ affinity by itself",
}
_BUSY_CORES = 0.3
_STRAY_TICKS = 0.005  # of each CPU: an idle host's timers
_BUSY_CPU = 0.5  # of one CPU, which the allowance for hundreds of idle ones would hide
_STOLEN = 0.02


def check_daemons(view: HostView) -> Iterator[Diagnosis]:
    evidence = "/proc/*/comm"
    processes = {name.strip(): path for path, name in view.texts(evidence).items()}
    for daemon, harm in _DAEMONS.items():
        if daemon in processes:
            remedy = f"Stop it while measuring: `service: {{{daemon}: stopped}}` in a step, or systemctl stop {daemon}."
            yield Diagnosis(daemon, "problem", f"{daemon} is running: {harm}.", processes[daemon], remedy)
        # A login that cannot see the kernel's threads cannot see the host's daemons either.
        elif "kthreadd" in processes:
            yield Diagnosis(daemon, "fine", f"{daemon} is not running.", evidence)
        else:
            text = f"Whether {daemon} runs cannot be seen: the host's processes are not all shown."
            yield Diagnosis(daemon, "unknown", text, evidence, "Run bench doctor as root on the host itself.")


def _sampled(view: HostView) -> dict[int, CpuTime]:
    return time_between(*map(parse_cpu_times, view.cpu_samples)) if len(view.cpu_samples) == 2 else {}


def check_load(view: HostView) -> Iterator[Diagnosis]:
    busy = {cpu: spent.busy / spent.total for cpu, spent in _sampled(view).items()}
    cores = sum(busy.values())
    remedy = "Find it with top, and stop it or measure when the host is quiet."
    if not busy:
        average = re.match(r"[0-9]{1,6}\.[0-9]+", view.text("/proc/loadavg"))
        if average and float(average[0]) >= 1:
            yield Diagnosis("load", "problem", f"The load average is {average[0]}.", "/proc/loadavg", remedy)
        else:
            yield Diagnosis("load", "unknown", "Other load could not be measured.", "/proc/stat")
    elif cores >= _BUSY_CORES + _STRAY_TICKS * len(busy) or max(busy.values()) >= _BUSY_CPU:
        busiest = [cpu for cpu, share in busy.items() if share >= max(busy.values()) / 2]
        text = f"Other work keeps {cores:.1f} cores busy, most of it on {name_cpus(busiest)}."
        yield Diagnosis("load", "problem", text, "/proc/stat", remedy)
    elif re.search(r"^\S+ /proc/stat ", view.text("/proc/mounts"), re.MULTILINE):  # as by LXCFS
        text = "Other load cannot be seen: this container's /proc/stat is not the host's."
        yield Diagnosis("load", "unknown", text, "/proc/mounts", "Run bench doctor on the host itself.")
    else:
        yield Diagnosis("load", "fine", f"The host is quiet: {cores:.1f} cores are busy.", "/proc/stat")


def check_steal(view: HostView) -> Iterator[Diagnosis]:
    """Steal time is judged against the time that the CPUs wanted to run, since an idle guest loses none."""
    spans = {"just now": _sampled(view), "since boot": parse_cpu_times(view.text("/proc/stat"))}
    stolen = 0.0
    for when, times in spans.items():
        steal, busy = sum(time.steal for time in times.values()), sum(time.busy for time in times.values())
        stolen = steal / (steal + busy) if steal else 0
        if steal >= 5 and stolen >= _STOLEN:
            text = f"The hypervisor took {stolen:.0%} of the CPU time that this guest wanted {when} (steal time)."
            remedy = "Give its vCPUs cores of their own, or measure when the other guests are quiet."
            yield Diagnosis("steal", "problem", text, "/proc/stat", remedy)
            return
    flags = re.search(r"^flags\s*:(.*)", view.text("/proc/cpuinfo"), re.MULTILINE)
    if not spans["just now"]:
        yield Diagnosis("steal", "unknown", "Steal time could not be measured.", "/proc/stat")
    elif stolen:
        yield Diagnosis("steal", "fine", f"Steal time is {stolen:.1%} of the CPU time wanted since boot.", "/proc/stat")
    elif flags and "hypervisor" not in flags[1].split():
        yield Diagnosis("steal", "fine", "There is no steal time, and no hypervisor is seen.", "/proc/stat")
    else:
        yield Diagnosis("steal", "unknown", "Steal time reads zero, but not every hypervisor reports it.", "/proc/stat")
