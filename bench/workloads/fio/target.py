"""The file or device under test, as its host sees it. Nothing here changes it."""

from __future__ import annotations

import base64
import shlex
from dataclasses import dataclass

from bench.hosts import Host
from bench.system.storage import all_storage

MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")
_SAMPLES = 32
_SAMPLE_BYTES = 4096

_LOOK = """case $path in /*) ;; *) path=$PWD/$path;; esac
while [ ! -e "$path" ] && [ $patience -gt 0 ]; do sleep 1; patience=$((patience - 1)); done
real=$(readlink -f -- "$path"); kind=other size=0 system= access=
if [ -b "$path" ]; then
  kind=device; number=$(stat -Lc '0x%t 0x%T' -- "$path")
  size=$(cat "/sys/dev/block/$(printf %d:%d $number)/size" 2>/dev/null) && size=$((size * 512)) ||
    size=$(blockdev --getsize64 "$path")
elif [ -f "$path" ]; then kind=file; size=$(stat -Lc %s -- "$path"); system=$(stat -fc %T -- "$path")
elif [ ! -e "$path" ]; then kind=missing
fi
[ -r "$path" ] && access=r; [ -w "$path" ] && access=${access}w
printf '%s\\0' "$path" "$real" "$kind" "${size:-0}" "$system" "$access"
"""


@dataclass(frozen=True)
class Target:
    path: str  # as given, made absolute: a by-id name outlives a restart
    real_path: str
    kind: str  # file, device, other, missing, or unconnected (a remote disk)
    size: int
    file_system: str
    readable: bool
    writable: bool
    how_to_connect: str = ""


def look_at(host: Host, path: str, *, patience: int = 0) -> Target:
    """`patience` is how many seconds to wait for the path to appear."""
    # A remote disk is looked up anew each time, since a reconnect may rename it.
    if disk := next(filter(None, (storage.find_disk(host, path) for storage in all_storage())), None):
        if disk.device is None:
            kind = "missing" if disk.connected else "unconnected"
            return Target(path, path, kind, 0, "", False, False, disk.how_to_connect)
        path = disk.device
    fields = host.run(f"path={shlex.quote(path)} patience={patience}\n{_LOOK}", timeout=patience + 120).stdout
    whole, real, kind, size, system, access = fields.split("\0")[:6]
    return Target(whole, real, kind, int(size), system, "r" in access, "w" in access)


def empty_share(host: Host, target: Target, span: range) -> float:
    """The share of zero blocks among some spread over `span`. Holes and unmapped thin blocks read as zeros."""
    first, count = span.start // _SAMPLE_BYTES, max(len(span) // _SAMPLE_BYTES, 1)
    blocks = sorted({first + (count - 1) * step // (_SAMPLES - 1) for step in range(_SAMPLES)})
    read = f"dd if={shlex.quote(target.path)} bs={_SAMPLE_BYTES} count=1 skip=$block"
    script = f"for block in {' '.join(map(str, blocks))}; do {read} iflag=direct || {read}; done 2>/dev/null | base64"
    data = base64.b64decode(host.run(script).stdout)
    samples = [data[start : start + _SAMPLE_BYTES] for start in range(0, len(data), _SAMPLE_BYTES)]
    return sum(not any(sample) for sample in samples) / len(samples) if samples else 0


def data_found(host: Host, target: Target, span: range) -> str:
    """Why the target cannot be called empty; nothing if every byte of `span` is zero and it bears no signature."""
    signature = host.run(["blkid", "-p", "-o", "value", "-s", "TYPE", "-s", "PTTYPE", target.path], check=False)
    if signature.stdout.strip():
        return f"it has a {signature.stdout.split()[0]} signature"
    compare = ["cmp", "-n", str(len(span)), "-i", f"{span.start}:0", target.path, "/dev/zero"]
    done = host.run(compare, check=False, timeout=slow_io_limit(len(span)))
    if done.ok:
        return ""
    return "some of its bytes are not zero" if "differ" in done.stdout else f"it could not be read: {done.reason}"


def slow_io_limit(size: int) -> float:
    """Seconds in which even slow storage reads or writes that many bytes."""
    return 600 + size / 1e6


def describe_disk(host: Host, path: str) -> str:
    """The device at or under `path`, without serial numbers: `/dev/sdb (QEMU HARDDISK 32G)`."""
    script = f"""path={shlex.quote(path)}
if [ -b "$path" ]; then device=$(readlink -f -- "$path")
else device=$(df -P -- "$path" | awk 'NR == 2 {{ print $1 }}'); system=$(findmnt -no FSTYPE -T "$path" | tail -n 1); fi
case $device in /dev/*) ;; *) device=;; esac
[ "$system" = zfs ] && system="zfs $(cat /sys/module/zfs/version)"
printf '%s\\0' "$system" "$device" "$([ -b "$device" ] && lsblk -dno MODEL,SIZE "$device")"
"""
    system, device, model = [*host.run(script, check=False).stdout.split("\0"), "", ""][:3]
    return " on ".join(filter(None, (system, device))) + (f" ({' '.join(model.split())})" if model.strip() else "")
