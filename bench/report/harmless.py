"""What a redacted report may show. Anything that is not known to be harmless counts as private."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from bench.model.secrets import MARK, is_named_like_a_password
from bench.scenario.shipped import shipped_scenarios

WORD = re.compile(r"[^\W_]+")
_KEYWORDS = """
    on off yes no y n true false none null auto default all one local localhost enabled disabled enable disable max min
    read write trim randread randwrite randtrim rw readwrite randrw trimwrite warn fill ignore split shared
    libaio io_uring psync sync vsync pvsync pvsync2 posixaio mmap splice malloc shm shmhuge mmapshared
    random sequential zipf pareto normal linear poisson inline offload lfsr tausworthe tausworthe64 dsync
    tcp udp cubic bbr reno dctcp htcp vegas fq fq_codel pfifo_fast mq noqueue
    mq-deadline deadline kyber bfq noop always never madvise defer defer+madvise
    performance powersave schedutil ondemand conservative userspace balance_performance balance_power power
    menu teo ladder haltpoll poll halt nomwait pt nosmt domain managed_irq active passive numa round-robin queue-depth
    stopped running started inactive masked irqbalance tuned native threads writeback writethrough directsync unsafe
    virtio virtio-scsi-single virtio-scsi-pci lsi fifo rr other batch idle rest match legacy new ef
    ext2 ext3 ext4 xfs btrfs zfs f2fs tmpfs nfs nfs4 overlay jfs2
    higher lower tpcb-like simple-update select-only simple extended prepared
"""
_PLAIN = re.compile(
    r"[+-]?\d{1,15}(?:\.\d{1,9})?(?:e[+-]?\d{1,2}|[kmgtp]i?b?|b|[nuµm]?s|[um]?sec|min|h|d|%|[kmg]?hz|[kmg]bit)?"
    r"|\d{1,3}m\d{1,2}s|\d{1,3}h\d{1,2}m|\d{1,9}[kmg]?-\d{1,9}[kmg]?"  # durations and ranges
    r"|0x[0-9a-f]{1,8}|0[0-9a-f]{1,7}|[137]?f{1,8}"  # masks
    r"|(?:eth|bond|br|vmbr|ib|ent?|eno|scsi|virtio|sata|ide|hdisk|fcs|loop|md|dm-|nullb)\d{1,4}"
    r"|lo|c[0-9]e?|tx\d{1,2}-rx\d{1,2}|en(?:p\d{1,3})?s\d{1,3}(?:f\d)?(?:np\d)?|(?:sd|vd|xvd)[a-z]\d{0,2}|nvme\d{1,3}(?:n\d{1,3}(?:p\d{1,2})?)?",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(?:cpu|node|state|policy|index|x|p|v)\d{1,4}")  # as in sysfs; a host may be named so too
_KERNEL_WORDS = "transparent hugepage hugepages khugepaged defrag swappiness nomerges wbt rq nohz nocbs isolcpus cstate"


def is_harmless(value: str, name: str = "") -> bool:
    """Numbers, sizes, CPU lists, the kernel's device names and the tools' keywords. `name` is whose value it is."""
    if MARK.fullmatch(value) or not value.strip():
        return True
    if is_named_like_a_password(name) or "serial" in name.lower().split("_"):
        return value.lower() in ("none", "auto")
    return all(
        map(_is_plain, re.split(r"[\s,:/\[\]]+", value.removeprefix("/dev/").removesuffix("/s")))
    ) and not re.match("/(?!dev/)", value)


def _is_plain(part: str) -> bool:
    name, equals, value = part.partition("=")
    if equals:
        return is_own(name) and is_harmless(value, name)
    return not part or part.lower() in _KEYWORDS.split() or bool(_PLAIN.fullmatch(part))


def is_own(text: str) -> bool:
    """Whether it has only numbers and words that bench uses itself, which tell nothing about a user."""
    words = WORD.findall(text.lower())
    return all(word in _own_words() or _PLAIN.fullmatch(word) or _NUMBERED.fullmatch(word) for word in words)


@cache
def _own_words() -> frozenset[str]:
    """Read from bench's source, so that a new message needs no entry in a list."""
    package = Path(__file__).parents[1]
    files = [*package.rglob("*.py"), *shipped_scenarios()]
    return frozenset(WORD.findall(" ".join([_KERNEL_WORDS, *(file.read_text("utf-8") for file in files)]).lower()))
