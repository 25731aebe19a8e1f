"""One trial's iperf3 commands, and what their output comes to. No host is touched here."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Sequence

from bench.formats.base import Unusable
from bench.formats.documents import find_documents
from bench.formats.iperf3.checks import checked
from bench.formats.iperf3.json_output import read_document
from bench.formats.iperf3.transfer import metrics_of, side_by_side
from bench.hosts import Completed
from bench.model.records import Measurement
from bench.workloads.common import IN_TEMPORARY_FOLDER
from bench.workloads.iperf3.options import Iperf3Options
from bench.workloads.iperf3.window import Window


def server_commands(options: Iperf3Options, window: Window, address: str, ports: range) -> list[str]:
    words = ["--server", "--one-off", "--json", "--interval", f"{window.step:g}", "--bind", address]
    return _one_per_port(words, ports, options.server_cpu)


def client_commands(options: Iperf3Options, window: Window, address: str, ports: range) -> list[str]:
    # The server's output has the receiver's intervals.
    words = ["--client", address, "--json", "--get-server-output", "--connect-timeout", "10000"]
    return _one_per_port([*words, *window.arguments(), *options.client_arguments()], ports, options.client_cpu)


def _one_per_port(words: list[str], ports: range, cpus: Sequence[int]) -> list[str]:
    pins = [["taskset", "-c", str(cpus[index % len(cpus)])] if cpus else [] for index in range(len(ports))]
    return [shlex.join([*pin, "iperf3", *words, "--port", str(port)]) for pin, port in zip(pins, ports, strict=True)]


def client_script(commands: Sequence[str]) -> str:
    """Runs the clients side by side, and then prints their output one after another."""
    if len(commands) == 1:
        return commands[0]
    started = "\n".join(f'{command} > {number} & clients="$clients $!"' for number, command in enumerate(commands))
    outputs = " ".join(map(str, range(len(commands))))
    return (
        f"{IN_TEMPORARY_FOLDER}clients= code=0\n{started}\n"
        f"for client in $clients; do wait $client || code=$?; done\ncat {outputs}; exit $code"
    )


def complaint(done: Completed) -> str:
    """iperf3's own reason. With `--json` it is in the output, and a bad option's comes with the whole usage."""
    with contextlib.suppress(Unusable):
        for document in find_documents(done.stdout).documents:
            if "error" in document:
                return str(document["error"]).removeprefix("error - ")
    said = [line for line in done.stderr.splitlines() if line.startswith(("iperf3:", "taskset:"))]
    return said[0] if said else done.reason


def read_trial(window: Window, commands: Sequence[str], processes: int, done: Completed) -> Measurement:
    command, raw = "\n".join(commands), done.stderr + done.stdout
    try:
        if done.timed_out:
            raise Unusable("iperf3 hung: it did not finish in time and was stopped")
        # No version has a dependable exit code: some give 0 with an error in the JSON.
        transfers = [window.cut(checked(read_document(each))) for each in find_documents(done.stdout).documents]
        if not done.ok or len(transfers) != processes:
            raise Unusable(f"iperf3 failed: {complaint(done)}")
    except Unusable as error:
        return Measurement(command=command, raw_output=raw, error=str(error))
    whole = side_by_side(transfers)
    warnings = [f"iperf3: {text}." for text in whole.warnings]
    return Measurement(metrics_of(whole.totals), whole.samples(), command, raw, whole.version, "", warnings)
