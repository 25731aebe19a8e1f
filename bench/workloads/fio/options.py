"""Which of fio's options a scenario may give, and what they ask for.

A job file is code: options run programs, load libraries and name files, and fio takes any unique prefix of a name.
So only whole names from a list pass, each as one argument, with values of a few harmless characters.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from bench.formats.fio.options import PATTERNS, block_size, effective_depth, parse_size
from bench.model.cpusets import format_cpu_list
from bench.model.errors import did_you_mean
from bench.model.loads import storage_load
from bench.model.quantities import parse_switch
from bench.workloads.base import OptionProblem
from bench.workloads.common import pinned_cpus, whole_number

ENGINES = ("libaio", "io_uring", "psync", "sync", "vsync", "pvsync", "pvsync2", "posixaio", "mmap", "splice", "null")
SCRATCH_BYTES = 256 << 20
_OWN = ("host", "filename", "directory", "if_empty")
_ALIASES = {
    "readwrite": "rw",
    "blocksize": "bs",
    "blocksize_range": "bsrange",
    "blockalign": "ba",
    "fileoffset": "offset",
    "iomem": "mem",
    "mem_align": "iomem_align",
    "iodepth_batch_submit": "iodepth_batch",
    "iodepth_batch_complete": "iodepth_batch_complete_min",
}
_ENGINE_SWITCHES = "hipri fixedbufs registerfiles sqthread_poll nonvectored nowait userspace_reap"
_SWITCHES = f"""{_ENGINE_SWITCHES} direct buffered invalidate norandommap softrandommap randrepeat allrandrepeat
    bs_unaligned end_fsync fsync_on_close zero_buffers refill_buffers scramble_buffers serialize_overlap
    rate_ignore_thinktime latency_run pre_read"""
_PLAIN = """bsrange bssplit ba offset_align randseed random_distribution random_generator percentage_random rw_sequencer
    rwmixread rwmixwrite iodepth_batch iodepth_batch_complete_min iodepth_batch_complete_max iodepth_low io_submit_mode
    rate rate_min rate_iops rate_iops_min rate_process rate_cycle thinktime thinktime_spin thinktime_blocks
    thinktime_blocks_type thinktime_iotime max_latency latency_target latency_window latency_percentile
    sync fsync fdatasync write_barrier sync_file_range fadvise_hint write_hint buffer_compress_percentage
    buffer_compress_chunk dedupe_percentage dedupe_mode dedupe_working_set_percentage iomem_align hugepage-size
    cpus_allowed_policy numa_cpu_nodes numa_mem_policy nice prio prioclass clocksource sqthread_poll_cpu force_async
    hipri_percentage cmdprio cmdprio_class cmdprio_percentage cmdprio_bssplit"""
_REFUSED = {
    "bench sets the timing itself. Use `warmup:` and `measure:`": """runtime timeout time_based ramp_time startdelay
        loops number_ios io_size io_limit steadystate ss steadystate_duration ss_dur steadystate_ramp_time ss_ramp
        stonewall wait_for_previous wait_for exitall exit_what exitall_on_error""",
    "bench sets it itself, to read the results": """name description output output-format output_format minimal
        status-interval eta thread group_reporting new_group stats per_job_logs write_bw_log write_lat_log
        write_iops_log write_hist_log log_avg_msec log_hist_msec log_offset log_unix_epoch log_max_value
        lat_percentiles clat_percentiles slat_percentiles percentile_list gtod_reduce disable_lat disable_clat
        disable_slat disable_bw disable_bw_measurement unified_rw_reporting kb_base unit_base readonly
        continue_on_error ignore_error""",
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
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}


def _plain(text: str) -> str:
    if not re.fullmatch(r"[0-9A-Za-z_.,:/%+-]{1,200}", text):
        raise ValueError(f"{text[:60]!r} is not a value for fio. Use letters, digits and . , : / % + - only.")
    return re.sub(r"(?i)(?<=[0-9][kmgtp])ib?", "", text)  # to fio, 4KiB is 4000


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{text[:60]!r} is not one of {', '.join(choices)}.")
        return text.lower()

    return choose


def _pattern(text: str) -> str:
    pattern, colon, step = text.partition(":")
    return _one_of(*PATTERNS)(pattern) + (f":{parse_size(step)}" if colon else "")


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


_READERS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(_PLAIN.split(), _plain),
    **dict.fromkeys(_SWITCHES.split(), lambda text: str(int(parse_switch(text)))),
    **dict.fromkeys(("size", "offset", "offset_increment"), _extent),
    **dict.fromkeys(("filename", "directory"), _path),
    "host": str,
    "if_empty": _one_of("warn", "fill", "ignore"),
    "rw": _pattern,
    "bs": _block_sizes,
    "ioengine": _one_of(*ENGINES),
    "iodepth": whole_number(1, 65536),
    "numjobs": whole_number(1, 4096),
    "mem": _one_of("malloc", "shm", "shmhuge", "mmap", "mmapshared"),
    "cpus_allowed": lambda text: format_cpu_list(pinned_cpus(text)),
}


def problems(options: Mapping[str, str]) -> Iterator[OptionProblem]:
    found = list(_problems_of_each(options))
    yield from found
    if found:
        return
    request = Request.of(options)
    if request.filename and "directory" in options:
        yield OptionProblem("directory", "`directory` is for the scratch file. With `filename`, give the whole path.")
    if not request.filename and any(request.passed.get(name, "").endswith("%") for name in ("size", "offset")):
        yield OptionProblem("size", "A scratch file has no size to take a percentage of. Write it like 1G.")
    if "direct" in options and "buffered" in options:
        yield OptionProblem("buffered", "`buffered` is the opposite of `direct`. Give one of them.")
    size = request.passed.get("size", "100%")
    largest = max(map(int, request.passed.get("bs", "4096").split(",")))
    if size.rstrip("%") == "0" or (size.isdecimal() and int(size) < largest):
        yield OptionProblem("size", "`size` is less than one block. Give a larger size or a smaller `bs`.")


def _problems_of_each(options: Mapping[str, str]) -> Iterator[OptionProblem]:
    for typed, text in options.items():
        name = _ALIASES.get(typed, typed)
        if name in _REASONS:
            yield OptionProblem(typed, f"fio's option '{typed}' is refused: {_REASONS[name]}.")
        elif name not in _READERS:
            nearest = did_you_mean(typed, _READERS)
            yield OptionProblem(typed, f"{typed[:60]!r} is not a fio option that bench passes on. {nearest}")
        elif name != typed and name in options:
            yield OptionProblem(typed, f"'{typed}' is another name for '{name}', which is given too. Keep one.")
        else:
            try:
                _READERS[name](text if name in _OWN else text.strip())
            except ValueError as error:
                yield OptionProblem(typed, f"{typed}: {error}")


@dataclass(frozen=True)
class Request:
    """Valid options, read."""

    host: str
    filename: str  # empty for a scratch file
    directory: str
    if_empty: str
    passed: Mapping[str, str]  # for fio; the engine comes first, since fio knows its options only after it

    @staticmethod
    def of(options: Mapping[str, str]) -> Request:
        named = {_ALIASES.get(typed, typed): text for typed, text in options.items()}
        given = {name: _READERS[name](text if name in _OWN else text.strip()) for name, text in named.items()}
        passed = {"ioengine": "libaio", "rw": "read", "iodepth": "1", "numjobs": "1"}
        passed |= {} if "buffered" in given else {"direct": "1"}
        passed |= {} if "filename" in given else {"size": str(SCRATCH_BYTES)}
        for name, value in given.items():
            # Off is the default, and another engine would not know the name.
            if name not in _OWN and value and not (value == "0" and name in _ENGINE_SWITCHES.split()):
                passed[name] = value
        return Request(
            given.get("host", "local"),
            given.get("filename", ""),
            given.get("directory", ""),
            given.get("if_empty", "warn"),
            passed,
        )

    @property
    def engine(self) -> str:
        return self.passed["ioengine"]

    @property
    def pattern(self) -> str:
        return self.passed["rw"].partition(":")[0]

    @property
    def needs_data(self) -> bool:
        """Whether zeros or holes in the target would fake its numbers."""
        return "read" in PATTERNS[self.pattern] and self.engine != "null" and self.if_empty != "ignore"

    @property
    def fills(self) -> bool:
        return self.needs_data and self.if_empty == "fill"

    @property
    def writes(self) -> bool:
        return PATTERNS[self.pattern] != ("read",)

    @property
    def direct(self) -> bool:
        return self.passed.get("direct") == "1" or self.passed.get("buffered") == "0"

    @property
    def numjobs(self) -> int:
        return int(self.passed["numjobs"])

    @property
    def load(self) -> str:
        try:
            size = block_size(self.passed.get("bsrange") or self.passed.get("bs", "4k"), self.pattern)
        except ValueError:
            size = self.passed["bsrange"]
        depth = effective_depth(self.engine, int(self.passed["iodepth"]))
        return storage_load(self.pattern, self.passed.get("bssplit", size).lower(), depth, self.numjobs)

    def span(self, target_bytes: int) -> range:
        """The bytes that the jobs may touch, on a target of that size."""

        def extent(name: str) -> int:
            text = self.passed.get(name, "0")
            return target_bytes * int(text[:-1]) // 100 if text.endswith("%") else int(text)

        last_start = extent("offset") + extent("offset_increment") * (self.numjobs - 1)
        end = last_start + extent("size") if "size" in self.passed else max(target_bytes, last_start + 1)
        return range(extent("offset"), end)
