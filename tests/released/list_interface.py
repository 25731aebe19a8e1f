"""Prints the interface as JSON. make.py runs it on the release, whose internal names it may therefore use."""

import contextlib
import json
import re
import sys
from pathlib import Path

import click
import surface

import bench
from bench.cli import cli
from bench.discovery import all_finders, all_offers
from bench.discovery.cpus import CpuRequest
from bench.knobs import all_knobs
from bench.model.errors import BenchError, ExitCode
from bench.scenario import build, document, reader, variables, workloads
from bench.workloads import all_tools, command, tcp_rr
from bench.workloads.fio import options as fio
from bench.workloads.iperf3 import options as iperf3

EVERY_SECTION = """{name: x, vars: {v: {}}, hosts: {h: {}}, telemetry: {}, baseline: {},
    steps: [{}], variants: [{}], references: [{}]}"""


def flags(command):
    """Each with what it takes: nothing, `VALUE`, or its choices."""
    return {
        flag: [] if option.is_flag else list(getattr(option.type, "choices", ["VALUE"]))
        for option in command.get_params(click.Context(command, **cli.context_settings))
        if isinstance(option, click.Option)
        for flag in (*option.opts, *option.secondary_opts)
    }


def scenario_keys():
    keys = {
        "a workload": list(workloads.OWN_KEYS),
        "a role": [it.alias or key for key, it in CpuRequest.model_fields.items()],
    }
    section = reader.Reader.section

    def noting(self, node, what, known):
        keys[what] = list(known)
        return section(self, node, what, known)

    reader.Reader.section = noting
    with contextlib.suppress(BenchError):
        build.build_scenario(parsed := document.parse_document(EVERY_SECTION, ""), variables.Variables(parsed.declared))
    return keys


def arguments(owners):
    return {
        name: [it.alias or key for key, it in each.arguments.model_fields.items() if key != "root"]
        for name, each in owners.items()
    }


knobs = {name: knob for name, knob in all_knobs().items() if name != "slow"}
tools = {
    "command": [*command._OPTIONS, "env_name"],
    "fio": [*fio._READERS, *fio._ALIASES],
    "iperf3": [*iperf3._READERS, *iperf3._ALIASES],
    "tcp_rr": list(tcp_rr._READERS),
}
assert {*tools, "witness"} == set(all_tools())
documented = Path(bench.__file__).parent.parent.joinpath("docs/plugins.md").read_text()
with bench.open_results() as results:
    interface = {
        "flags": {"": flags(cli)} | {name: flags(cli.get_command(None, name)) for name in cli.list_commands(None)},
        "scenario keys": scenario_keys(),
        "knobs": arguments(knobs),
        "tools": tools,
        "finders": arguments(all_finders()),
        "offers": list(all_offers()),
        "entry-point groups": re.findall(r'entry-points\."(.+)"', documented),
        "exit codes": list(map(int, ExitCode)),
        "views": surface.views("results/bench.db"),
        "python": surface.python_names(results),
        "abstract methods": surface.abstract_methods(),
        "returned": surface.returned(results),
    }
json.dump(interface, sys.stdout, indent=1)
print()
