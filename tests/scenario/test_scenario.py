import random
from pathlib import Path

import pytest

from bench.model.errors import BenchError
from bench.scenario.document import parse_document
from bench.scenario.tree import MAX_BYTES, parse_tree, read_text, without_lines
from tests.scenario.loading import load

GOOD = """\
name: café
vars:
  sizes: [4k, 8k]
  folder: /data
  path: $folder/file
workloads:
  disk:
    tool: fio
    filename: $path
    bs: $sizes
warmup: 1m30s
steps:
  - name: deep
    with:
      disk: {iodepth: 4}
    apply:
      - file: {path: /x, value: off}
"""


def test_yaml_traps_keep_the_text_that_was_typed():
    traps = ["off", "no", "010", "4:7", "1e3", "0x10", "1_000", "2026-01-01", "1.10"]
    assert without_lines(parse_tree(f"[{', '.join(traps)}]", "s.yaml")) == traps
    options = load("name: t\nworkloads: {w: {tool: fio, ioengine: null, filename: null}}").workloads[0].options
    assert options == {"ioengine": "null"}


def test_vars_come_from_defaults_then_files_then_flags():
    assert load(GOOD).workloads[0].options == {"filename": "/data/file", "bs": ("4k", "8k")}
    Path("s.local.yaml").write_text("folder: /local\nsizes: [1m]\n")
    Path("more.yaml").write_text("folder: /more\n")
    assert load(GOOD, files=[Path("more.yaml")]).workloads[0].options == {"filename": "/more/file", "bs": ("1m",)}
    options = load(GOOD, "folder=/$sizes", "sizes=16k,32k").workloads[0].options
    assert options == {"filename": "/$sizes/file", "bs": ("16k", "32k")}


def test_merge_keys_and_aliases_work():
    scenario = load("name: t\nworkloads:\n  a: &a {tool: fio, bs: 8k}\n  b: {<<: *a, rw: randread}\n")
    assert scenario.workloads[1].options == {"bs": "8k", "rw": "randread"}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("  ", "\u00a0\u00a0").encode(),
        lambda text: f"\n\n---\n{text}\n\n".encode(),
        lambda text: text.replace("warmup", "Warmup").replace("tool", "TOOL").replace("bs:", "BS:").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(save):
    Path("s.yaml").write_bytes(save(GOOD))
    scenario = load(read_text(Path("s.yaml")))
    assert (scenario.name, scenario.workloads[0].warmup) == ("café", 90)
    assert scenario.workloads[0].options == load(GOOD).workloads[0].options


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("warmup:", "warmpu:", r"s.yaml:11: unknown key 'warmpu'.*'warmup'"),
        ("tool: fio", "tool: foi", r":8: .*'fio'"),
        ("iodepth", "iodepht", r":15: .*iodepth"),
        ("disk: {", "disc: {", r":15: .*'disk'"),
        ("- file", "- fiel", r":17: .*'file'"),
        ("value: off", "valeu: off", r":17: unknown key 'valeu'.*'value'"),
        ("1m30s", "soon", r":11: warmup: 'soon' is not a duration"),
        ("name: deep", "name: baseline", r":13: .*taken"),
        ("name: deep", "name: deep\n    needs: [later]", r":13: needs"),
        ("name: deep", "name: deep\n    host: far", r":14: there is no host 'far'"),
        ("iodepth: 4", "bs: 1m", r":15: .*sweep"),
        ("    tool", "\ttool", r"tabs"),
        ("name: café", "```yaml\nname: café", r":1: .*Take out the ```"),
        ("warmup: 1m30s", "warmup: 1\nwarmup: 2", r":12: 'warmup' is given twice"),
        ("[4k, 8k]", "[4k, 4k]", r"only once"),
        ("warmup: 1m30s", "rounds: 0", r":11: rounds"),
        ("warmup: 1m30s", "warmup: !!python/object:os.system x", r":11: YAML tags"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, message):
    with pytest.raises(BenchError, match=message):
        load(GOOD.replace(old, new))


def test_all_mistakes_are_said_at_once():
    with pytest.raises(BenchError) as refusal:
        load(GOOD.replace("warmup", "warmpu").replace("iodepth", "iodepht").replace("- file", "- fiel"))
    assert len(str(refusal.value).splitlines()) == 3


@pytest.mark.parametrize(
    "text",
    [
        "name: " + "[" * 5000,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(15)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
        "name: t\nrounds: 90000\nworkloads: {w: {tool: fio, bs: [4k, 8k]}}",
        "name: t\nworkloads: {w: {tool: fio, " + ", ".join(f"o{n}: [1, 2, 3]" for n in range(60)) + "}}",
        "name: t\nworkloads: {w: {tool: fio}}\nsteps: [" + ", ".join(f"{{name: s{n}}}" for n in range(300)) + "]",
        "name: t\nvars:\n  v0: xxxx\n" + "".join(f"  v{n + 1}: $v{n}$v{n}$v{n}\n" for n in range(40)),
    ],
    ids=["nesting", "aliases", "nested aliases", "rounds", "sweeps", "states", "vars"],
)
def test_input_past_a_limit_is_refused(text):
    with pytest.raises(BenchError, match="limit"):
        load(text)


def test_an_oversized_file_is_not_read():
    Path("s.yaml").write_text("#" * (MAX_BYTES + 1))
    with pytest.raises(BenchError, match="limit"):
        read_text(Path("s.yaml"))


def test_a_var_of_skipped_steps_only_is_spared():
    text = "vars: {a: null, b: null}\nsteps: [{name: x, host: $b}, {name: y, needs: x, host: $a}, {name: z, host: $b}]"
    assert parse_document(text, "s.yaml").spared_vars({"x"}) == {"a"}


def test_a_step_that_uses_a_declined_var_is_left_out():
    text = GOOD.replace("  folder:", "  nic: {optional: true}\n  folder:").replace("/x", "/x/$nic")
    assert load(text, "nic=none").steps[0].skipped == "nic is none"


def test_damaged_files_give_a_scenario_or_a_refusal():
    shuffler = random.Random(1)
    pieces = [*"[]{}:-,&*!$#'\"\n ", "null", "$sizes", "[]", "{}", "hosts: ", "each: ", "discover: ", "- ", "auto"]
    outcomes = set()
    for _ in range(1500):
        start = shuffler.randrange(len(GOOD))
        try:
            load(GOOD[:start] + shuffler.choice(pieces) + GOOD[start + shuffler.choice([0, 1, 4, 12]) :])
            outcomes.add("read")
        except BenchError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
