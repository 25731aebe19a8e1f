import json
import os
import random

import pytest

from bench.analysis.core_latency import find_groups
from bench.formats.core_latency import parse_matrices
from bench.model.latency_matrix import Matrix
from tests.support.trees import Tree, ryzen_9900x

# Published figures: the 100 GbE study's matrix of a Ryzen 9 9900X.
STUDY = [
    [],
    [19],
    [19, 20],
    [20, 18, 21],
    [19, 21, 18, 20],
    [22, 19, 19, 21, 22],
    [214, 221, 214, 221, 207, 213],
    [222, 219, 224, 219, 217, 225, 20],
    [210, 228, 206, 226, 207, 209, 19, 22],
    [219, 228, 216, 219, 210, 216, 21, 19, 22],
    [211, 214, 208, 212, 216, 217, 20, 23, 20, 20],
    [215, 216, 214, 217, 211, 214, 23, 21, 20, 23, 23],
]
CHIPLETS = [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]
# Recorded from core-to-core-latency 1.2.0, `100 5 -b 1,3 --csv`, without the summaries.
RECORDED = (
    "CPU: AMD EPYC\nNum cores: 2\nNum iterations per samples: 100\nNum samples: 5\n\n"
    "1) CAS latency on a single shared cache line\n\n           0       1   \n      0\n"
    "      1 \x1b[1;37m 148\x1b[0m\x1b[2;37m±26\x1b[0m\n\n"
    "3) Message passing. One writer and one reader on many cache line\n\n           0       1   \n"
    "      0         \x1b[1;37m1854340\x1b[0m\x1b[2;37m±44\x1b[0m\n"
    "      1 \x1b[1;37m2225548\x1b[0m\x1b[2;37m±44\x1b[0m        \n"
)


def table(rows, error="±0", diagonal=""):
    lines = [f"{cpu:>7} " + " ".join(f"{value}{error}" for value in row) + diagonal for cpu, row in enumerate(rows)]
    return "\n".join(["Num samples: 300", " ".join(map(str, range(len(rows)))), *lines, "Min  latency: 18.2ns"])


def sheet(rows, separator=",", mark="."):
    cells = ([f"{value}{mark}0" for value in row] + [""] * (len(rows) - len(row)) for row in rows)
    return "".join(separator.join(row) + "\n" for row in cells)


def labelled(text):
    lines = text.splitlines()
    return "\n".join([",".join(["", *map(str, range(len(lines)))]), *(f"{n},{line}" for n, line in enumerate(lines))])


@pytest.fixture
def read(tmp_path, bench_here):
    def run(content, *arguments, code=0):
        (tmp_path / "saved").write_bytes(content.encode() if isinstance(content, str) else content)
        done = bench_here("core-latency", "saved", "--json", *arguments, code=code)
        return done.stderr if code else json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    "content",
    [
        table(STUDY),
        " ".join(table(STUDY).split()),
        table(STUDY, error="", diagonal="  -"),
        table(STUDY).replace("\n", "\r\n").encode("utf-16"),
        table(STUDY).encode("cp1252"),
        sheet(STUDY),
        "\ufeffMy machine\n\n" + sheet(STUDY, ";", ","),
        table(STUDY) + "\n" + sheet(STUDY),
        sheet(STUDY).replace("\n", ",\n"),
        sheet(STUDY, "\t").replace(".0", ""),
        labelled(sheet(STUDY)),
    ],
    ids=[
        "table",
        "flattened",
        "technote",
        "powershell",
        "windows",
        "csv",
        "spreadsheet",
        "both",
        "spare",
        "tabs",
        "pandas",
    ],
)
def test_the_studys_matrix_gives_its_chiplets_however_it_is_saved(read, content):
    found = read(content)
    assert (found["groups"], found["within_ns"], found["across_ns"]) == (CHIPLETS, 20, 216)
    assert found["latency_ns"][1][8] == 228 and found["matches_l3"] is None


@pytest.mark.parametrize("rows", [[[], [19], [20, 19], [20, 21, 22]], [[], [19], [20, 21], [19, 20, 22]]])
def test_rounded_latencies_between_tabs_are_not_taken_for_cpu_numbers(rows):
    assert [matrix.rows for matrix in parse_matrices(sheet(rows, "\t").replace(".0", ""))] == [rows]


def test_a_spare_column_may_be_a_lost_row(tmp_path, read, bench_here):
    cut = "".join(sheet(STUDY).splitlines(keepends=True)[:-1])
    assert "has 11 CPUs, and --cpus names 12" in read(cut, "--cpus", "0-11", code=2)
    assert "If its last row was cut off" in bench_here("core-latency", "saved").stderr


def test_the_tools_own_output():
    expected = [[[], [148]], [[], [2039944]]]
    assert [matrix.rows for matrix in parse_matrices(RECORDED)] == expected
    assert [matrix.rows for matrix in parse_matrices(",\n148,\n,1854340\n2225548,\n")] == expected


def test_groups_are_checked_against_l3_and_drawn(tmp_path, read, bench_here):
    ryzen_9900x(tmp_path / "same")
    Tree(tmp_path / "flat").processor(12, per_l3=12)
    assert read(table(STUDY), "--sysroot", "same", "--chart", "matrix.svg")["matches_l3"] is True
    assert "2 groups of CPUs: 20 ns within a group" in (tmp_path / "matrix.svg").read_text()
    assert "reports other L3 groups (0-11)" in bench_here("core-latency", "saved", "--sysroot", "flat").stdout


def test_groups_are_found_beyond_smt_on_any_machine():
    chance = random.Random(5)
    for _ in range(60):
        size, count, threads = chance.randint(3, 8), chance.randint(1, 4), chance.randint(1, 2)
        cores, far = size * count, chance.uniform(85, 220)

        def latency(one, other, cores=cores, size=size, far=far):
            level = 8 if one % cores == other % cores else 44 if one % cores // size == other % cores // size else far
            return level * chance.uniform(0.9, 1.1)

        cpus = range(cores * threads)
        (matrix,) = parse_matrices(sheet([[round(latency(one, other)) for other in range(one)] for one in cpus]))
        expected = [tuple(cpu for cpu in cpus if cpu % cores // size == group) for group in range(count)]
        assert find_groups(Matrix(matrix.rows, cpus)).groups == expected


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", [], "holds no table"),
        (table(STUDY)[:-60], [], "cut short or damaged at the row of CPU 11"),
        (sheet(STUDY)[:-80], [], "matrix of 12 CPUs from line 2 is cut short"),
        (sheet(STUDY)[:-5], [], "line 12 should hold 11 numbers"),
        (sheet(STUDY).replace("207.0", "#N/A", 1), [], "line 7 should hold 6 numbers, and is '214.0,"),
        (sheet([[], [0]]), [], "zero or less"),
        (sheet(STUDY), ["--cpus", "0-3"], "--cpus names 4"),
        (table(STUDY), ["--cpus", "1-12"], "names its own CPUs"),
        (table(STUDY), ["--chart", "matrix.pdf"], ".svg or .png"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_refused(read, content, arguments, message):
    assert message in read(content, *arguments, code=2)


def test_it_says_how_to_get_the_tool_and_runs_it_from_cargos_folder(tmp_path, monkeypatch, bench_here):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setenv("CARGO_HOME", str(tmp_path))
    assert "cargo install core-to-core-latency" in bench_here("core-latency", code=2).stderr

    program = tmp_path / "bin/core-to-core-latency"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "$@" > arguments\nprintf ",\\n147.941,\\n"\n')
    program.chmod(0o755)
    listed = ",".join(map(str, cpus))
    assert json.loads(bench_here("core-latency", "--json", "--cpus", listed).stdout)["within_ns"] == 147.941
    assert (tmp_path / "arguments").read_text() == f"1000 300 --csv --cores {listed}\n"
