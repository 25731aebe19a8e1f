"""What would stop fio's jobs on a live host, harm it, or make their numbers fake."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from bench.formats.fio.options import SYNC_ENGINES
from bench.hosts import Host
from bench.model.findings import Consent, Finding
from bench.system.holders import holders
from bench.workloads.fio.command import option_arguments
from bench.workloads.fio.filling import Folder
from bench.workloads.fio.options import FioOptions
from bench.workloads.fio.sections import File
from bench.workloads.fio.target import MEMORY_FILE_SYSTEMS, Target, data_found, empty_share

_JOBS_PER_PARSE = 40
_QUICK_TO_READ = 4 << 30  # a longer range is read whole only just before it is filled
_UNSEEN = (
    "{}: {} is not connected yet, so bench cannot see if it holds data. Unwritten blocks read unrealistically fast."
)


def fio_version(host: Host) -> str:
    return host.run("fio --version", check=False).stdout.strip().removeprefix("fio-")


def check_build(host: Host, all_options: Sequence[FioOptions]) -> Iterator[Finding]:
    """Builds and kernels differ, and `--parse-only` passes a missing engine: each is tried on a read of fio itself."""
    for engine in dict.fromkeys(options.ioengine for options in all_options):
        probe = f'fio --readonly --name=probe --thread --ioengine={engine} --size=4k --invalidate=0 --filename="$own"'
        done = host.run(f"own=$(command -v fio | sed 's/:/\\\\:/g'); {probe} >/dev/null", check=False)
        if not done.ok:
            text = f"{host.name}: fio cannot use the {engine} engine here: {done.reason}. Choose another `ioengine`."
            yield Finding(text, blocks=True)
            return
    sections = list(dict.fromkeys(shlex.join(option_arguments(options.passed)) for options in all_options))
    for start in range(0, len(sections), _JOBS_PER_PARSE):
        jobs = " ".join(f"--name=check {section}" for section in sections[start : start + _JOBS_PER_PARSE])
        done = host.run(f"fio --parse-only {jobs}", check=False)
        if not done.ok:
            said = "; ".join(dict.fromkeys(line.strip() for line in (done.stderr or done.stdout).splitlines()[:3]))
            yield Finding(f"{host.name}: fio rejects the options: {said}. Correct them in the scenario.", blocks=True)
            return


def check_options(options: FioOptions) -> Iterator[Finding]:
    if options.ioengine == "null":
        yield Finding("The null engine does no I/O: the numbers are fio's own overhead, not a disk's.")
    elif options.measures_cache:
        yield Finding("Without direct I/O, the numbers are the page cache's more than the disk's. Set `direct: 1`.")
    if options.ioengine in SYNC_ENGINES and options.iodepth > 1:
        yield Finding(
            f"The {options.ioengine} engine runs at depth 1, whatever `iodepth` says. Use libaio or io_uring."
        )


def check_file(host: Host, file: File) -> Iterator[Finding]:
    if file.instead_of and file.is_scratch:
        yield Finding(f"{host.name}: {file.instead_of} does not exist, so a scratch file in its folder stands for it.")
    if file.filename and file.deleted_by:
        text = f"{file.deleted_by}: fio's option 'unlink' is refused: it would delete {file.filename}. Take it out."
        yield Finding(text, blocks=True)


def check_file_system(host: Host, path: str, file_system: str) -> Iterator[Finding]:
    if file_system in MEMORY_FILE_SYSTEMS:
        yield Finding(
            f"{host.name}: {path} is on a memory file system ({file_system}), so the numbers say nothing of a disk. "
            "Name a place on one in `filename` or `directory`."
        )
    elif file_system == "zfs":
        yield Finding(f"{host.name}: {path} is on ZFS, which before 2.3 serves even direct I/O from its cache.")


def check_folder(host: Host, directory: str, folder: Folder | None, needed: int) -> Iterator[Finding]:
    if folder is None:
        place = f"'{directory}' is not a folder that can be written to" if directory else "no folder can be written to"
        yield Finding(f"{host.name}: {place}. Name one for the scratch file in `directory`.", blocks=True)
        return
    yield from check_file_system(host, folder.path, folder.file_system)
    if needed > folder.free:
        yield Finding(
            f"{host.name}: not enough space in {folder.path}: the scratch file needs {_amount(needed)} and "
            f"{_amount(folder.free)} is free. Give a smaller `size` or another `directory`.",
            blocks=True,
        )


def unfit(host: Host, target: Target, span: range, *, writes: bool) -> str:
    """Why fio must not be started on the target; empty if it may."""
    name = f"{host.name}: {target.path}"
    if target.kind == "missing":
        return f"{name} does not exist. Correct `filename`, or leave it out to have a scratch file made."
    if target.kind == "unconnected":
        return f"{name} is not connected. {target.how_to_connect}"
    if target.kind == "other":
        return f"{name} is neither a regular file nor a block device. Correct `filename`."
    if writes and (held := holders(host, target.real_path)):
        return f"{name} is in use, and bench never writes to such a target: {held}. Release it, or choose another."
    if not target.readable or (writes and not target.writable):
        what = "written" if target.readable else "read"
        return f"{name} cannot be {what} by this user. Run as root, or give the host `sudo: true`."
    if span.stop > target.size or not span:
        return (
            f"{name} has {target.size} bytes, but `size` and `offset` reach to {max(span.stop, 1)}. "
            "Give a smaller `size`, or a larger target."
        )
    return ""


def check_target(host: Host, target: Target, span: range, all_options: Sequence[FioOptions]) -> Iterator[Finding]:
    """For the jobs that share one range of an existing file or device."""
    writes = any(options.writes for options in all_options)
    if target.kind == "unconnected":  # a knob may connect it, and it is checked before every trial
        text = f"{host.name}: {target.path} will be written to, which destroys the data in it."
        yield Finding(text, needs=Consent.WRITES) if writes else Finding(_UNSEEN.format(host.name, target.path))
        return
    if reason := unfit(host, target, span, writes=writes):
        yield Finding(reason, blocks=True)
        return
    name = f"{host.name}: {target.path}"
    yield from check_file_system(host, target.path, target.file_system)
    if writes:
        yield Finding(f"{name} will be written to, which destroys the data in it.", needs=Consent.WRITES)
    share = empty_share(host, target, span) if any(options.needs_data for options in all_options) else 0
    if share >= 0.5 and any(options.fills for options in all_options):
        if reason := unfillable(host, target, span, share, thorough=len(span) <= _QUICK_TO_READ):
            yield Finding(reason, blocks=True)
        else:
            text = f"{name} is all zeros, which would give a fake latency. bench will fill {_amount(len(span))} once."
            yield Finding(text, needs=Consent.WRITES)
    elif share >= 0.1:
        yield Finding(
            f"{name} is sparse or empty: {share:.0%} of the blocks sampled are zeros or holes, which are read without "
            "touching storage, so the numbers may be fake. Write data to it first (`if_empty: fill`, if it has none)."
        )


def unfillable(host: Host, target: Target, span: range, share: float, *, thorough: bool) -> str:
    """Why a range that is mostly zeros must not be filled; empty if it may."""
    if reason := unfit(host, target, span, writes=True):
        return f"The target reads as zeros and needs filling. {reason}"
    data = "some of its bytes are not zero" if share < 1 else data_found(host, target, span) if thorough else ""
    return data and (
        f"{host.name}: {target.path} is mostly zeros or holes, which would give a fake latency, but bench fills only "
        f"a target without any data, and {data}. Fill or wipe it yourself, or choose another."
    )


def _amount(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.4g} MiB"
