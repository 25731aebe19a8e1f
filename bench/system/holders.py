"""Finds out whether something else uses a file or device, so that writing to it would destroy what lives there."""

from __future__ import annotations

import shlex
import time

from bench.hosts import Host

_SETTLE_SECONDS = 3

# `names` becomes the target and all that overlaps it: a disk's partitions, or a partition's whole disk.
HOLDERS_SCRIPT = r"""names=$real numbers= claimed=
if [ -b "$real" ]; then
  own=$(readlink -f "/sys/dev/block/$(printf %d:%d $(stat -Lc '0x%t 0x%T' "$real"))")
  [ -r "$own/dev" ] || echo "bench cannot tell what uses it, since /sys does not list it"
  whole=; [ -e "$own/partition" ] && whole=${own%/*}/dev
  for file in "$own/dev" "$own"/*/partition $whole; do
    [ -e "$file" ] || continue
    folder=${file%/*}; name=${folder##*/}
    names="$names
/dev/$name"
    numbers="$numbers $(cat "$folder/dev")"
    for holder in "$folder"/holders/*; do
      [ -e "$holder" ] && echo "$name is held by $(cat "$holder/dm/name" 2>/dev/null || echo "${holder##*/}")"
    done
    for member in /sys/fs/btrfs/*/devices/"$name"; do [ -e "$member" ] && echo "$name is part of a mounted btrfs"; done
  done
  mounts=/proc/self/mountinfo
  # The kernel refuses an exclusive open while anything claims the device: a mount in any namespace, ZFS, md, a target.
  if command -v perl >/dev/null; then
    claimed=$(perl -e 'use Fcntl; sysopen(F, $ARGV[0], O_RDONLY | O_EXCL) or $! + 0 != 16 or print 1' "$real")
  else mounts=$(echo /proc/[0-9]*/mountinfo); fi
  cat $mounts 2>/dev/null | awk -v numbers="$numbers " 'index(numbers, " " $3 " ") && !seen[$3]++ {
    print "it is mounted on " $5 }'
fi
export names
ours='BEGIN { split(ENVIRON["names"], list, "\n"); for (i in list) ours[list[i]] }'
awk "$ours"' { gsub(/\\040/, " ", $1) } $1 in ours { print $1 " is in use as swap" }' /proc/swaps 2>/dev/null
grep -H '' /sys/block/loop*/loop/backing_file 2>/dev/null | awk "$ours"'
  substr($0, index($0, ":") + 1) in ours { split($0, part, "/"); print "it backs /dev/" part[4] }'
[ -b "$real" ] && mode='^l' || mode='^l.w'
QUOTING_STYLE=literal ls -l /proc/self/fd/ /proc/[0-9]*/fd/ 2>/dev/null | awk -v mode="$mode" "$ours"'
  /^\/proc\// { split($0, part, "/"); pid = part[3] }
  $0 ~ mode && substr($0, index($0, " -> ") + 4) in ours && !seen[pid]++ {
    name = "a process"; getline name < ("/proc/" pid "/comm"); print name " (pid " pid ") has it open" }'
[ -z "$claimed" ] || echo "the kernel reports it busy"
"""


def holders(host: Host, real_path: str) -> str:
    """What uses the target, in words; empty if nothing does."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while True:
        found = host.run(f"real={shlex.quote(real_path)}\n{HOLDERS_SCRIPT}").stdout.splitlines()
        # After each write, udev opens a device for a moment to probe it.
        if not found or not all("udev" in line for line in found) or time.monotonic() > deadline:
            return "; ".join(found[:3])
        time.sleep(0.1)
