"""Generic code names no platform and no concrete knob. Comments and docstrings may, as examples."""

import ast
import re
from functools import cache
from pathlib import Path

import bench
from bench.knobs import all_knobs

ROOT = Path(bench.__file__).parent
# The kernel's own names for a disk, /sys/class/nvme and the pattern of nvme0n1, are no platform.
PLATFORM = re.compile(r"libvirt|virsh|proxmox|\bpve|\bqm\b|(?<![a-z])aix|(?<!/sys/class/)nvme(?!\\d)", re.IGNORECASE)
# The help of `bench inspect`, and that of fio's `filename`, tell the user what a platform adds.
EXCEPTIONS = ("NVMe/TCP queues.", "Default: a scratch file.")
KNOB_CONTRACT = {"bench.knobs", "bench.knobs.base", "bench.knobs.reference"}


@cache
def nodes_of(path):
    every = list(ast.walk(ast.parse((ROOT / path).read_text())))
    docstrings = {node.value for node in every if isinstance(node, ast.Expr)}
    return [node for node in every if node not in docstrings]


def nodes(*, outside=(), inside=""):
    for path in sorted(each.relative_to(ROOT) for each in (ROOT / inside).rglob("*.py")):
        if path.parts[0] not in outside:
            yield from ((path, node) for node in nodes_of(path))


def words(node):
    """Its own identifiers and text."""
    return [value for _, value in ast.iter_fields(node) if isinstance(value, str)]


def test_no_generic_package_names_a_platform():
    named = [(path, word) for path, node in nodes(outside=["platforms"]) for word in words(node)]
    assert [(path, word) for path, word in named if PLATFORM.search(word) and not word.endswith(EXCEPTIONS)] == []


def test_no_generic_package_imports_a_concrete_knob():
    generic = nodes(outside=["platforms", "knobs"])
    imported = {(path, node.module or "") for path, node in generic if isinstance(node, ast.ImportFrom)}
    assert {each for each in imported if each[1].startswith("bench.knobs") and each[1] not in KNOB_CONTRACT} == set()


def test_persist_and_the_safety_core_name_no_knob_and_look_into_no_where():
    for package in ("persist", "changes"):
        for path, node in nodes(inside=package):
            if isinstance(node, ast.Compare | ast.Subscript | ast.Call):
                text = ast.unparse(node)
                assert not re.search(r"\bwhere(\[|\.get\()|' (not )?in \S*\bwhere\b", text), path
                assert not re.search(rf"knob (==|!=|in|not in) \W*({'|'.join(all_knobs())})'", text), path
