"""Tool output that tests/formats/record_tool_output.sh has recorded."""

from pathlib import Path

from bench.formats.recognition import read_output

RECORDED = Path(__file__).parents[1] / "formats" / "recorded"


def recorded(name):
    return (RECORDED / name).read_text()


def results(text):
    return [result for execution in read_output(text) for result in execution]


def figures(result):
    return {(metric.direction, metric.name): metric.value for metric in result.metrics}
