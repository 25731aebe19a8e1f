"""Runs a workload as the runner does, without a scenario."""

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
