"""Gets a core-to-core latency matrix from a file, or by running the tool on a host."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

from bench.formats.base import Unusable
from bench.formats.core_latency import parse_matrices
from bench.formats.text import decode
from bench.hosts import Host
from bench.model.cpusets import name_cpus
from bench.model.errors import BenchError
from bench.model.latency_matrix import Matrix
from bench.system.topology import Topology

PROGRAM = "core-to-core-latency"
_MAX_BYTES = 32 << 20  # the CSV of 1024 CPUs has about 10 MiB
_WITH_CARGO = 'PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"; '
_SECONDS_PER_SAMPLE = 1000 * 200e-9  # a thousand round trips


def read_matrices(file: BinaryIO, name: str) -> list[Matrix]:
    data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise BenchError(f"{name} is larger than {_MAX_BYTES >> 20} MiB, which no output of {PROGRAM} is.")
    try:
        return parse_matrices(decode(data))
    except Unusable as error:
        raise Unusable(f"{name}: {error}") from None


def with_cpus(matrix: Matrix, given: Sequence[int], topology: Topology | None) -> Matrix:
    """The CSV names no CPUs: they are those given, else the host's, else they count from 0."""
    size = len(matrix.rows)
    cpus = given or matrix.cpus or (topology.cpus if topology else range(size))
    if matrix.cpus and list(cpus) != list(matrix.cpus):
        raise BenchError(f"The table names its own CPUs ({name_cpus(matrix.cpus)}). Leave out --cpus.")
    if len(cpus) != size:
        other = f"--cpus names {len(cpus)}" if given else f"the host has {len(cpus)}"
        raise BenchError(f"The matrix has {size} CPUs, and {other}. Name those that were measured with --cpus.")
    if topology and (missing := set(cpus).difference(topology.cpus)):
        raise BenchError(f"The host does not have {name_cpus(missing)} online. Name the host that was measured.")
    return replace(matrix, cpus=list(cpus))


def cpus_to_measure(host: Host, topology: Topology, given: Sequence[int]) -> Sequence[int]:
    """Refuses what the tool would only answer with a panic."""
    if not host.run(f"{_WITH_CARGO}command -v {PROGRAM}", check=False).ok:
        raise BenchError(
            f"{PROGRAM} is not installed on {host.name}. Install Rust's cargo there, then: cargo install {PROGRAM}. "
            "To read its saved output instead: bench core-latency FILE."
        )
    if outside := set(given).difference(topology.allowed):
        raise BenchError(f"{host.name} cannot use {name_cpus(outside)}. Choose among {name_cpus(topology.allowed)}.")
    if len(given or topology.allowed) < 2:
        raise BenchError("Latency between cores needs at least two CPUs. Name more with --cpus, or use another host.")
    return given or topology.allowed


def expected_seconds(cpus: Sequence[int], samples: int) -> float:
    return len(cpus) * (len(cpus) - 1) / 2 * samples * _SECONDS_PER_SAMPLE


def measure(host: Host, topology: Topology, cpus: Sequence[int], samples: int) -> Matrix:
    words = [PROGRAM, "1000", str(samples), "--csv", "--cores", ",".join(map(str, cpus))]
    with host.start(_WITH_CARGO + shlex.join(words), limit=120 + 50 * expected_seconds(cpus, samples)) as process:
        done = process.wait()
    if not done.ok:
        raise BenchError(f"{PROGRAM} failed on {host.name}: {done.reason}. Try it by hand: {shlex.join(words)}")
    return replace(with_cpus(parse_matrices(done.stdout)[0], cpus, topology), model=topology.model)
