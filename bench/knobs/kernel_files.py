"""Settings that are one file of sysfs or procfs each. All knobs that reach such a file share its key."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import escape
from shlex import quote
from typing import ClassVar

from bench.hosts import Host
from bench.knobs import (
    PLAIN_WORDS,
    Absent,
    ArgumentsT,
    Change,
    ConfFile,
    Knob,
    Persistence,
    Reading,
    ReadResult,
    Setting,
    TunedOption,
    Unreadable,
    gone,
)
from bench.knobs.traps import trap_findings
from bench.model.cpusets import parse_cpu_list, parse_cpu_mask
from bench.model.errors import BenchError
from bench.model.findings import Finding

SYSCTL = "/proc/sys/"
_SYSCTL_CONF = ConfFile("sysctl.conf", "/etc/sysctl.d/zz-bench-tuning.conf")
_SWAP_SEPARATORS = str.maketrans("./", "/.")
_ONE_WAY = {
    "kernel.modules_disabled": "1",
    "kernel.kexec_load_disabled": "1",
    "kernel.unprivileged_bpf_disabled": "1",
    "kernel.yama.ptrace_scope": "3",
}
# Writing one of a pair zeroes the other, and the kernel refuses 0 for some: only its partner brings that back.
_PAIRS = [
    ("dirty_bytes", "dirty_ratio"),
    ("dirty_background_bytes", "dirty_background_ratio"),
    ("overcommit_kbytes", "overcommit_ratio"),
]
_PARTNERS = {f"{SYSCTL}vm/{one}": f"{SYSCTL}vm/{other}" for pair in _PAIRS for one, other in (pair, pair[::-1])}
# By the end of a path: what a write to it resets, relative to its folder.
_RESETS = {
    "/queue/scheduler": ("nr_requests", "wbt_lat_usec"),
    "/scaling_governor": ("energy_performance_preference",),
    "/net/ipv4/ip_forward": ("conf/*/forwarding", "conf/all/accept_redirects"),
}


def sysctl_name(path: str) -> str:
    return path.removeprefix(SYSCTL).translate(_SWAP_SEPARATORS)


def sysctl_path(name: str) -> str:
    """As sysctl(8) reads it: where dots part the name, a slash stands for the dot in `eth0.100`."""
    dotted = re.match(r"[^./]*\.", name)
    return SYSCTL + (name.translate(_SWAP_SEPARATORS) if dotted else name)


def is_kernel_file(path: str) -> bool:
    return path.startswith(("/sys/", "/proc/"))


def selected(text: str) -> str:
    """The choice in `none [mq-deadline] kyber`; any other text as it is."""
    match = re.fullmatch(r"[\w +:.-]*\[([\w+:.-]+)\][\w +:.-]*", text)
    return match[1] if match else text


def kernel_setting(knob: str, path: str, real_path: str, *, transient: bool = False) -> Setting:
    if mtu := re.search(r"/net/([^/]+)/mtu$", real_path):
        return Setting(knob, f"{mtu[1]} mtu", {"path": path}, drops_link=True)
    key = sysctl_name(real_path) if real_path.startswith(SYSCTL) else real_path
    return Setting(knob, key, {"path": path}, transient=transient)


def kernel_claim(setting: Setting) -> str:
    """Each network namespace has network settings of its own."""
    return "/" * ("/net/" not in setting.where["path"]) + setting.key.lstrip("/")


def kernel_changes(host: Host, knob: str, values: Mapping[str, str]) -> list[Change]:
    """Changes for these files, which exist, and for the ones that the kernel resets along with them."""
    partners = [_PARTNERS[path] for path in values if path in _PARTNERS]
    patterns = [
        f"{escape(path.rpartition('/')[0])}/{name}"
        for path in values
        for ending, names in _RESETS.items()
        if path.endswith(ending)
        for name in names
    ]
    resets = list(host.read_all(*patterns))
    real = host.resolve(*values, *partners, *resets)
    changes: dict[Setting, Change] = {}
    for path in (*partners, *values, *resets):
        if path in real:
            setting = kernel_setting(knob, path, real[path], transient=path not in values)
            if path in values and _ONE_WAY.get(setting.key) == values[path].strip():
                raise BenchError(f"{setting.key} = {values[path]} cannot be undone without a reboot. Leave it out.")
            changes.setdefault(setting, Change(setting, values.get(path)))
    return list(changes.values())


class KernelFileKnob(Knob[ArgumentsT]):
    """Reads and writes the settings that `kernel_changes` makes."""

    gathers = True
    writes_at_once = True
    stored_forms: ClassVar = {"path": PLAIN_WORDS}

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        paths = {setting: setting.where["path"] for setting in settings}
        texts = host.read_all(*map(escape, paths.values()))
        unreadable = host.glob(*(escape(path) for path in paths.values() if path not in texts))

        def result(path: str) -> ReadResult:
            if path in texts:
                return Reading(selected(texts[path].strip()).replace("\t", " "))
            return Unreadable(f"{path} cannot be read") if path in unreadable else Absent()

        return {setting: result(path) for setting, path in paths.items()}

    def write_command(self, setting: Setting, value: str) -> str:
        path = setting.where["path"]
        # A module keeps the line break as part of a text parameter.
        layout = "%s" if value and path.startswith("/sys/module/") else "'%s\\n'"
        # `ls` keeps it from creating a file. `tee` gives the kernel's reason for a refusal, which dash does not.
        write = f"ls -Ld {quote(path)} >/dev/null && printf {layout} {quote(value)} | tee {quote(path)} >/dev/null"
        if setting.transient:
            write = f"{{ [ -e {quote(path)} ] || {gone(f'There is no {path}.')}; }} && {write}"
        return f'[ "$(cat {quote(path)})" = {quote(value)} ] || {{ {write}; }}' if path in _PARTNERS else write

    def check_command(self, setting: Setting, value: str) -> str:
        now = f"now=$(tr '\\t' ' ' < {quote(setting.where['path'])})"
        return f"{now} && case $now in {quote(value)} | *{quote(f'[{value}]')}*) ;; *) false ;; esac"

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        # apply.sh sets a sysctl again, in case its interface or module comes late.
        lines = {_SYSCTL_CONF: f"{setting.key} = {new}"} if setting.where["path"].startswith(SYSCTL) else {}
        # A change of MTU, rings or channels resets a queue's files.
        last = setting.key.endswith(("rps_cpus", "xps_cpus", "rps_flow_cnt"))
        return Persistence(lines, last=last, tuned=_tuned_options(setting, new))

    def claim(self, setting: Setting) -> str:
        return kernel_claim(setting)

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return _meaning(setting.key, wanted) == _meaning(setting.key, found)

    def check(self, host: Host, arguments: ArgumentsT, run_seconds: float) -> list[Finding]:
        if self.needs_root and not host.is_root:
            return []  # the runner says so, once
        changes = [change for change in self.find(host, arguments) if change.value is not None]
        return [*self._unusable(host, [change.setting for change in changes]), *trap_findings(host, changes)]

    def _unusable(self, host: Host, settings: Sequence[Setting]) -> list[Finding]:
        # Root passes `test -w` on a read-only sysfs file; only opening it tells.
        paths = [setting.where["path"] for setting in settings]
        opened = host.run_each({path: f"[ -f {quote(path)} ] && true >> {quote(path)}" for path in paths})
        texts = host.read_all(*map(escape, paths))
        findings = []
        for setting, path in zip(settings, paths, strict=True):
            if path not in texts or "\n" in texts[path].strip():
                problem = "cannot be read as one value, so bench could not put it back. Use the `command` knob."
            elif not opened[path].ok:
                remedy = "Choose another setting." if host.is_root else "Run as root, or give the host `sudo: true`."
                problem = f"cannot be written ({opened[path].reason.rpartition(': ')[2]}). {remedy}"
            else:
                continue
            findings.append(Finding(f"{setting.key} {problem}", blocks=True))
        return findings


def _tuned_options(setting: Setting, value: str) -> list[TunedOption]:
    path = setting.where["path"]
    if path in _PARTNERS:
        # An included profile may set the partner, which this write zeroes. Newer ones do that under [vm].
        names = [each.rpartition("/")[2] for each in (path, _PARTNERS[path])]
        partner = sysctl_name(_PARTNERS[path])
        # The kernel takes `dirty_bytes` back only by way of the ratio, which tuned saves if the profile names it.
        first = (partner, "0") if path.endswith("_bytes") else ("drop", partner)
        return [
            TunedOption("sysctl", *first),
            TunedOption("sysctl", setting.key, value),
            *(TunedOption("vm", "drop", name) for name in names if name.startswith("dirty")),
        ]
    if path.startswith(SYSCTL):  # tuned 2.20 has no way to write the dot in `eth0.100`
        return [] if "/" in setting.key else [TunedOption("sysctl", setting.key, value)]
    if path == "/sys/kernel/mm/transparent_hugepage/enabled":
        return [TunedOption("vm", "transparent_hugepages", value)]
    # tuned compares text, and these may read back in another form.
    respelt = path.startswith("/sys/module/") or path.endswith(("_list", "cpuset.cpus", "cpuset.mems"))
    return [TunedOption("sysfs", path, value)] if path.startswith("/sys/") and not respelt else []


def _meaning(key: str, text: str) -> object:
    """What is left of a value when the kernel's ways of printing it are set aside."""
    with suppress(ValueError):
        if key.endswith(("ps_cpus", "smp_affinity", "cpumask", "flow_limit_cpu_bitmap")):
            return parse_cpu_mask(text)
        if key.endswith(("smp_affinity_list", "cpuset.cpus", "cpuset.mems")):
            return sorted(parse_cpu_list(text))
    words = [{"Y": "1", "y": "1", "N": "0", "n": "0"}.get(word, word) for word in text.split()]
    return [int(word, 0) if re.fullmatch(r"0x[0-9a-fA-F]+|-?[1-9][0-9]{0,30}|0", word) else word for word in words]
