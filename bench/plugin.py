"""The public names for packages that add a knob (entry point group `bench.knobs`) or a workload (`bench.workloads`)."""

from bench.hosts import Completed, Host, Process
from bench.knobs import Absent, Change, ConfFile, Knob, NotYet, Persistence, Reading, Setting, TunedOption, Unreadable
from bench.model.arguments import Arguments, CpuList
from bench.model.errors import BenchError
from bench.model.findings import Consent, Finding
from bench.model.metrics import DeclaredMetric
from bench.model.records import Measurement, Metric, Sample
from bench.workloads import Job, OptionProblem, Session, Workload

__all__ = [
    "Absent",
    "Arguments",
    "BenchError",
    "Change",
    "Completed",
    "ConfFile",
    "Consent",
    "CpuList",
    "DeclaredMetric",
    "Finding",
    "Host",
    "Job",
    "Knob",
    "Measurement",
    "Metric",
    "NotYet",
    "OptionProblem",
    "Persistence",
    "Process",
    "Reading",
    "Sample",
    "Session",
    "Setting",
    "TunedOption",
    "Unreadable",
    "Workload",
]
