"""Runs a workload as the runner does, without a scenario."""

import os
import shutil
import uuid

from bench.hosts import LocalHost
from bench.workloads import Job, Session


def job(*, warmup=0.0, measure=0.3, interval=0.1, **options):
    return Job("w", {name: str(value) for name, value in options.items()}, warmup, measure, interval)


def session(*, hosts=(), **fields):
    return Session({host.name: host for host in (LocalHost(), *hosts)}, token=uuid.uuid4().hex[:8], **fields)


def problems(tool, job):
    return {problem.option: problem.text for problem in tool.validate(job)}


def blockers(tool, job, session):
    return " ".join(finding.text for finding in tool.check([job], session) if finding.blocks)


def trial(tool, job, session):
    assert problems(tool, job) == {}
    assert blockers(tool, job, session) == ""
    tool.prepare(job, session)
    return tool.run(job, session)


def values(measurement, direction=None):
    assert measurement.error == ""
    return {metric.name: metric.value for metric in measurement.metrics if direction in (None, metric.direction)}


def wrap_program(folder, monkeypatch, program, argument, script):
    """Runs `script` in place of the program where it is given `argument`. `$real` is the program itself."""
    wrapper = folder / "bin" / program
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(
        f'#!/bin/sh\nreal={shutil.which(program)}\ncase "$*" in *{argument}*) {script}\n;; *) exec $real "$@";; esac\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
