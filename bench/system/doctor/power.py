"""Power saving: the frequency governor and deep idle states."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from bench.model.cpusets import name_cpus
from bench.system.doctor.diagnosis import Diagnosis, HostView, integer_in
from bench.system.topology import CPU

_DEEP = 10  # µs of exit latency; C1 and C1E stay within it


def check_governor(view: HostView) -> Iterator[Diagnosis]:
    files = f"{CPU}/cpu*/cpufreq/scaling_governor"
    governors = defaultdict(list)
    for cpu in view.topology.cpus:
        governors[view.text(f"{CPU}/cpu{cpu}/cpufreq/scaling_governor").strip()].append(cpu)
    unread = governors.pop("", [])
    if saving := [f"{name} on {name_cpus(cpus)}" for name, cpus in governors.items() if name != "performance"]:
        text = f"The governor is {' and '.join(saving)}: clock speed will vary with the load."
        yield Diagnosis("governor", "problem", text, files, "Set it to performance (the cpu_governor knob).")
    elif unread or not governors:
        text = f"No governor is shown{f' for {name_cpus(unread)}' if governors else ''}."
        yield Diagnosis("governor", "unknown", text, files, "The firmware or hypervisor sets the clock: look there.")
    else:
        yield Diagnosis("governor", "fine", "The governor is performance on every CPU.", files)


def check_idle_states(view: HostView) -> Iterator[Diagnosis]:
    folders = f"{CPU}/cpu*/cpuidle/state*"
    texts = view.texts(f"{folders}/*")
    online = set(view.topology.cpus)
    deep: dict[tuple[int, str], set[int]] = defaultdict(set)
    shown, unread = set(), set()
    for state in {path.rpartition("/")[0] for path in texts}:
        match = re.search(r"/cpu([0-9]+)/cpuidle", state)
        if not match or (cpu := int(match[1])) not in online:
            continue
        shown.add(cpu)
        latency = integer_in(texts.get(f"{state}/latency"))
        if integer_in(texts.get(f"{state}/disable")) == 1:
            continue
        if latency is None or latency < 0:
            unread.add(cpu)
        elif latency > _DEEP:
            deep[latency, texts.get(f"{state}/name", state.rpartition("/")[2]).strip()].add(cpu)
    unread |= online - shown
    if deep:
        states = ", ".join(f"{name} ({latency} µs to wake)" for latency, name in sorted(deep))
        text = f"Deep idle states are enabled on {name_cpus(set().union(*deep.values()))}: {states}."
        remedy = "For latency, disable them on the CPUs that take the interrupts and the work (the cpu_idle knob)."
        yield Diagnosis("idle_states", "problem", text, folders, remedy)
    elif unread or not shown:
        text = f"No idle states are shown{f' for {name_cpus(unread)}' if shown else ''}."
        yield Diagnosis("idle_states", "unknown", text, folders, "The firmware or hypervisor decides: look there.")
    else:
        yield Diagnosis("idle_states", "fine", f"No enabled idle state takes more than {_DEEP} µs to wake.", folders)
