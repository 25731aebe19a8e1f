"""Which of fio's options a scenario may give, and what they ask for.

A job file is code: options run programs, load libraries and name files, and fio takes any unique prefix of a name.
So only whole names from a list pass, each as one argument, with values of a few harmless characters.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated

from pydantic import BeforeValidator, Field

from bench.formats.fio.options import PATTERNS, block_size, effective_depth, is_direct, is_mixed, parse_size, stated_mix
from bench.model.cpusets import format_cpu_list
from bench.model.loads import storage_load
from bench.model.quantities import parse_switch
from bench.workloads.options import OptionProblem, Options, PinnedCpus, passing_on, read_by, whole_number

ENGINES = ("libaio", "io_uring", "psync", "sync", "vsync", "pvsync", "pvsync2", "posixaio", "mmap", "splice", "null")
SCRATCH_BYTES = 256 << 20
# bench acts on these itself, and passes the others to fio.
_OWN = ("host", "filename", "directory", "if_empty", "job_file", "section")
_ALIASES = {
    "readwrite": "rw",
    "blocksize": "bs",
    "blocksize_range": "bsrange",
    "blocksize_unaligned": "bs_unaligned",
    "nr_files": "nrfiles",
    "ratemin": "rate_min",
    "ratecycle": "rate_cycle",
    "wait_for_previous": "stonewall",
    "blockalign": "ba",
    "fileoffset": "offset",
    "iomem": "mem",
    "mem_align": "iomem_align",
    "iodepth_batch_submit": "iodepth_batch",
    "iodepth_batch_complete": "iodepth_batch_complete_min",
}
_ENGINE_SWITCHES = "hipri fixedbufs registerfiles sqthread_poll nonvectored nowait userspace_reap"
SWITCHES = f"""{_ENGINE_SWITCHES} buffered invalidate norandommap softrandommap randrepeat allrandrepeat
    bs_unaligned end_fsync fsync_on_close zero_buffers refill_buffers scramble_buffers serialize_overlap
    rate_ignore_thinktime latency_run pre_read"""
_PLAIN = """bsrange bssplit ba offset_align randseed random_distribution random_generator percentage_random rw_sequencer
    rwmixread rwmixwrite iodepth_batch iodepth_batch_complete_min iodepth_batch_complete_max iodepth_low io_submit_mode
    rate rate_min rate_iops rate_iops_min rate_process rate_cycle thinktime thinktime_spin thinktime_blocks
    thinktime_blocks_type thinktime_iotime max_latency latency_target latency_window latency_percentile
    sync fsync fdatasync write_barrier sync_file_range fadvise_hint write_hint buffer_compress_percentage
    buffer_compress_chunk dedupe_percentage dedupe_mode dedupe_working_set_percentage iomem_align hugepage-size
    cpus_allowed_policy numa_cpu_nodes numa_mem_policy nice prio prioclass clocksource sqthread_poll_cpu force_async
    hipri_percentage cmdprio cmdprio_class cmdprio_percentage cmdprio_bssplit flow flow_id flow_sleep"""
TIMING = """runtime timeout time_based ramp_time startdelay
    loops number_ios io_size io_limit steadystate ss steadystate_duration ss_dur steadystate_ramp_time ss_ramp
    stonewall wait_for exitall exit_what exitall_on_error"""
OUTPUT = """name description output output-format output_format minimal
    status-interval eta thread group_reporting new_group stats per_job_logs write_bw_log write_lat_log
    write_iops_log write_hist_log log_avg_msec log_hist_msec log_offset log_unix_epoch log_max_value
    lat_percentiles clat_percentiles slat_percentiles percentile_list gtod_reduce disable_lat disable_clat
    disable_slat disable_bw disable_bw_measurement unified_rw_reporting kb_base unit_base readonly
    continue_on_error ignore_error"""
_REFUSED = {
    "bench sets the timing itself. Use `warmup:` and `measure:`": TIMING,
    "bench sets it itself, to read the results": OUTPUT,
    "it runs a program or loads code": """exec_prerun exec_postrun program arguments profile trigger trigger-remote
        trigger-file client server remote-config include""",
    "it names, makes, changes or deletes other files. `filename:` is the one target": """filename_format opendir
        nrfiles filesize file_append fill_device fill_fs unlink unlink_each_loop create_only create_on_open
        allow_file_create allow_mounted_write overwrite fallocate read_iolog write_iolog replay_redirect
        merge_blktrace_file aux-path verify verify_dump verify_state_save verify_state_load verify_pattern
        buffer_pattern trim_percentage""",
    "it changes the host, and nothing would put it back": "ioscheduler cgroup cgroup_weight cgroup_nodelete uid gid",
    "bench checks CPUs as a list. Use `cpus_allowed:`": "cpumask",
}


def plain(text: str) -> str:
    if not re.fullmatch(r"[0-9A-Za-z_.,:/%+-]{1,200}", text):
        raise ValueError(f"{text[:60]!r} is not a value for fio. Use letters, digits and . , : / % + - only.")
    return re.sub(r"(?i)(?<=[0-9][kmgtp])ib?", "", text)  # to fio, 4KiB is 4000


def one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{text[:60]!r} is not one of {', '.join(choices)}.")
        return text.lower()

    return choose


def _pattern(text: str) -> str:
    pattern, colon, step = text.partition(":")
    return one_of(*PATTERNS)(pattern) + (f":{parse_size(step)}" if colon else "")


def _block_sizes(text: str) -> str:
    sizes = [parse_size(part) for part in text.split(",", 2)]
    if not all(0 < size <= 1 << 30 for size in sizes):
        raise ValueError(f"'{text}' is not a block size from 1 byte to 1G.")
    return ",".join(map(str, sizes))


def _extent(text: str) -> str:
    return text if re.fullmatch("(100|[0-9]{1,2})%", text) else str(parse_size(text))


def _path(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError(f"{text[:200]!r} is not a path: it is empty or holds a line break or control character.")
    return text.replace("\\:", ":")  # as fio's users write a colon


Switch = Annotated[str, read_by(lambda text: str(int(parse_switch(text))))]
_Extent = Annotated[str, read_by(_extent)]
_Path = Annotated[str, BeforeValidator(_path)]


@passing_on(
    {
        "offset offset_increment": _Extent,
        "mem": Annotated[str, read_by(one_of("malloc", "shm", "shmhuge", "mmap", "mmapshared"))],
        _PLAIN: Annotated[str, read_by(plain)],
        SWITCHES: Switch,
    }
)
class FioOptions(Options):
    aliases = _ALIASES
    refused = _REFUSED

    host: str = Field("local", description="A Linux host. Default: `local`.")
    job_file: _Path = Field(
        "",
        description="A fio [job file](job-files.md), as it is. It has fio's defaults. The other options then override "
        "it: `iodepth` in all its sections, and `reader.iodepth` in one.",
    )
    section: str = Field(
        "", description="The job file's sections to run, as `reader` or `reader+writer`. Default: all of them."
    )
    filename: _Path = Field(
        "",
        description="One existing file or block device. A colon is a part of the name. `nvme:NQN/NAMESPACE` is that "
        "NVMe namespace, whatever its disk is called at the time. Default: a scratch file.",
    )
    directory: _Path = Field(
        "",
        description="Where the scratch file goes. Default: the first of `$TMPDIR`, `/var/tmp`, the working folder, "
        "`$HOME` and `/tmp` that is not in memory.",
    )
    size: _Extent = Field(
        "",
        description="With `offset`, it must fit inside the target. "
        "Default: 256M for a scratch file, else the whole target.",
    )
    if_empty: Annotated[str, BeforeValidator(one_of("warn", "fill", "ignore"))] = Field(
        "warn", description="For a target that reads as zeros: `warn` (the default), `fill` or `ignore`."
    )
    cpus_allowed: PinnedCpus = Field((), description="A CPU list, `auto`, or `none` (the default).")
    rw: Annotated[str, read_by(_pattern)] = Field("read", description="The pattern. Default: `read`.")
    bs: Annotated[str, read_by(_block_sizes)] = Field("4096", description="The block size. Default: 4k.")
    iodepth: Annotated[int, read_by(whole_number(1, 65536))] = Field(1, description="Default: 1.")
    numjobs: Annotated[int, read_by(whole_number(1, 4096))] = Field(1, description="Default: 1.")
    ioengine: Annotated[str, read_by(one_of(*ENGINES))] = Field(
        "libaio", description=f"One of `{'`, `'.join(ENGINES)}`. Default: `libaio`."
    )
    direct: Switch = Field("1", description="Default: 1.")

    def conflicts(self) -> Iterator[OptionProblem]:
        if self.section:
            yield OptionProblem("section", "`section` chooses from a job file. Name one in `job_file`.")
        if self.filename and self.directory:
            text = "`directory` is for the scratch file. With `filename`, give the whole path."
            yield OptionProblem("directory", text)
        if not self.filename and any(self.passed.get(name, "").endswith("%") for name in ("size", "offset")):
            yield OptionProblem("size", "A scratch file has no size to take a percentage of. Write it like 1G.")
        if {"direct", "buffered"} <= self.model_fields_set:
            yield OptionProblem("buffered", "`buffered` is the opposite of `direct`. Give one of them.")
        size = self.passed.get("size", "100%")
        if size.rstrip("%") == "0" or (size.isdecimal() and int(size) < max(map(int, self.bs.split(",")))):
            yield OptionProblem("size", "`size` is less than one block. Give a larger size or a smaller `bs`.")

    @cached_property
    def passed(self) -> dict[str, str]:
        """The options for fio. The engine comes first, because fio knows an engine's options only after it."""
        passed = {name: str(getattr(self, name)) for name in ("ioengine", "rw", "iodepth", "numjobs")}
        passed |= {} if "buffered" in self.model_fields_set else {"direct": self.direct}
        passed |= {} if self.filename else {"size": str(SCRATCH_BYTES)}
        for name, value in self.given().items():
            # An engine's switch is left out when it is off, because another engine would not know its name.
            if name not in _OWN and value and not (value == "0" and name in _ENGINE_SWITCHES.split()):
                passed[name] = format_cpu_list(value) if name == "cpus_allowed" else str(value)
        return passed

    @property
    def pattern(self) -> str:
        return self.rw.partition(":")[0]

    @property
    def needs_data(self) -> bool:
        """Whether zeros or holes in the target would fake its numbers."""
        return "read" in PATTERNS[self.pattern] and self.ioengine != "null" and self.if_empty != "ignore"

    @property
    def fills(self) -> bool:
        return self.needs_data and self.if_empty == "fill"

    @property
    def writes(self) -> bool:
        return PATTERNS[self.pattern] != ("read",)

    @property
    def is_direct(self) -> bool:
        return is_direct(self.passed)

    @property
    def measures_cache(self) -> bool:
        """Buffered writes still wait for the storage if they are flushed."""
        flushes = any(self.passed.get(name, "0") not in ("0", "none") for name in ("fsync", "fdatasync", "sync"))
        return not self.is_direct and not (flushes and PATTERNS[self.pattern] == ("write",))

    @property
    def load(self) -> str:
        try:
            size = block_size(self.passed.get("bsrange") or self.bs, self.pattern)
        except ValueError:
            size = self.passed["bsrange"]
        depth = effective_depth(self.ioengine, self.iodepth)
        size, mix = self.passed.get("bssplit", size).lower(), stated_mix(self.passed) if is_mixed(self.pattern) else ""
        return storage_load(self.pattern, size, depth, self.numjobs, direct=str(int(self.is_direct)), mix=mix)

    def span(self, target_bytes: int, files: int = 1) -> range:
        """The bytes that the jobs may touch, on a target of that size which is one of so many files."""

        def extent(name: str) -> int:
            text = self.passed.get(name, "0")
            return target_bytes * int(text[:-1]) // 100 if text.endswith("%") else int(text)

        last_start = extent("offset") + extent("offset_increment") * (self.numjobs - 1)
        size = extent("size")
        if not self.size.endswith("%"):  # fio gives what is left over to the first files, a block each
            size = size // files + (max(map(int, self.bs.split(","))) if size % files else 0)
        end = last_start + size if "size" in self.passed else max(target_bytes, last_start + 1)
        return range(extent("offset"), end)
