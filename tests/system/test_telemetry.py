import os
import shlex
import sys

import pytest

from bench.hosts import HostSpec, LocalHost, open_host
from bench.system.telemetry import Recorder
from bench.system.telemetry.counters import summarise
from bench.system.telemetry.readings import parse_readings
from tests.support.trees import CPU, interrupts_text, ryzen_9900x, stat_text, thread_stat
from tests.support.waiting import wait_until

SPIN = "while :; do :; done"


def figures(counters, at=None):
    return {
        (each.name, each.device or each.cpu): round(each.value, 3) for each in counters if each.at == at and each.value
    }


def write_counters(tree, step):
    """In one step CPU 6 is full with the tool, and CPU 7 has half of its time and all of the NIC's interrupts."""
    ticks = dict.fromkeys(tree.cpus, (0, 0, 100 * step, 0))
    ticks |= {6: (100 * step, 0, 0, 0), 7: (0, 50 * step, 40 * step, 10 * step)}
    tree.interrupts[109] = ("mlx5_comp1@pci:0000:01:00.0", {7: (2**32 - 5 + 1000 * step) % 2**32})
    tree.interrupts[102] = ("mlx5_comp0@pci:0000:01:00.1", {0: 999 * step})
    tree.write("proc", stat=stat_text(ticks), interrupts=interrupts_text(tree.cpus, tree.interrupts))
    tree.write("proc/net", dev=f"enp1s0f0np0: 9 9 0 {3 * step} 0 0 0 0 9 9 0 {step} 0 0 0 0")
    tree.write("proc/net", snmp=f"Tcp: MaxConn RetransSegs\nTcp: -1 {24 * step}")
    for number, (tag, cpu) in {50: ("7 'x'", 6), 51: ("7 'x'0", 2)}.items():
        tree.write(f"proc/{number}/task/{number}", stat=thread_stat(number, 100 * step, cpu))
        (tree.folder / f"proc/{number}/environ").write_text(f"A=b\0BENCH_TRIAL={tag}\0")


def own_files(tree):
    tree.write_irq_counts()
    (tree.folder / "proc/interrupts").unlink()


def a_gap_in_the_possible_cpus(tree):
    tree.write(CPU, possible="0-3,6-11")
    for irq in tree.interrupts:
        tree.write(f"sys/kernel/irq/{irq}", per_cpu_count="0,0,0,0,0,0,0,0,0,0")


def an_irq_without_its_file(tree):
    tree.write_irq_counts()
    (tree.folder / "sys/kernel/irq/109/per_cpu_count").unlink()


@pytest.mark.parametrize("kernel", [own_files, a_gap_in_the_possible_cpus, an_irq_without_its_file, None])
def test_every_figure_from_files_in_the_kernels_formats(tmp_path, kernel):
    tree = ryzen_9900x(tmp_path / "a tree")
    tree.sensor(tree.card, "mlx5", 74)
    tree.sensor("sys/devices/cpu", "k10temp", 61.5, number=1)
    tree.sensor("sys/devices/unwired", "coretemp", 0, number=2)
    tree.write(f"{CPU}/cpu6/cpufreq", scaling_cur_freq=5_500_000)
    recorder = Recorder(LocalHost(), [], root=str(tree.folder))
    recorder.ports = ["enp1s0f0np0"]
    readings = []
    for step, kind in enumerate(("open", "close")):
        write_counters(tree, step)
        if kernel:
            kernel(tree)
        recording = recorder.start("7 'x'", 0, 0.04)
        wait_until(lambda: "scaling_cur_freq" in recording.output(), "the closing reading")  # noqa: B023
        recording.abandon()
        reading = next(each for each in parse_readings(recording.output()) if each.kind == kind)
        readings.append(type(reading)(kind, 2 * step, reading.tables, reading.rest))
    cores, counters = summarise(readings, "box", recorder.ports, 0, 2)
    assert cores == 1.5 and "hwmon2" not in {each.device for each in counters}
    assert figures(counters) == {
        ("busy", 6): 1,
        ("busy", 7): 0.5,
        ("softirq", 7): 0.5,
        ("steal", 7): 0.1,
        ("tool", 6): 1,
        ("nic_interrupts", 7): 500,
        ("drops", "enp1s0f0np0"): 4,
        ("retransmits", None): 24,
        ("mhz", 6): 5500,
        ("nic_temperature", "enp1s0f0np0"): 74,
        ("cpu_temperature", "hwmon1"): 61.5,
    }


def output_of(kinds_at, works):
    """Of a host whose one CPU is busy only while the tool `works`."""
    text = ""
    for kind, at in kinds_at:
        busy = round(100 * (min(max(at, works[0]), works[1]) - works[0]))
        text += f"@reading {kind} {round(at * 100)}\n{stat_text({0: (busy, 0, round(at * 100) - busy, 0)})}\n@whole\n"
        text += thread_stat(9, busy, 0) + "\n" if works[0] < at < works[1] else ""
    return text


PLANNED = [("start", 0), ("open", 1.2), ("close", 4.8)]
OVERTIME = [*PLANNED, ("late", 6), ("late", 7.2), ("late", 8.4)]


@pytest.mark.parametrize(
    ("kinds_at", "works", "cores"),
    [
        (PLANNED, (0.5, 5), 1),
        (OVERTIME, (0.5, 5), 1),
        (OVERTIME, (3, 8), 1),
        ([*PLANNED[:2], ("final", 2)], (0.5, 2), 1),
        ([PLANNED[0], ("final", 0.5)], (0, 0.5), 1),
        ([PLANNED[0], ("final", 0.02)], (0, 0.02), None),
        ([], (0, 0), None),
    ],
    ids=["on time", "collected late", "starts late", "ends early", "ends in the warm-up", "too short", "no output"],
)
def test_the_window_is_where_the_tool_worked(kinds_at, works, cores):
    cut_short = "@reading final 990\ncpu0 1"
    assert summarise(parse_readings(output_of(kinds_at, works) + cut_short), "box", [], 1, 4)[0] == cores


@pytest.mark.parametrize("works", [(0.5, 5), (3, 8), (0.5, 3)], ids=["on time", "starts late", "ends early"])
def test_a_shell_that_outlives_the_tool_is_not_taken_for_it(works):
    # The shell is on CPU 1, and uses a little time at every turn.
    readings = (output_of([(kind, at)], works) + thread_stat(8, round(at), 1) + "\n" for kind, at in OVERTIME)
    counters = summarise(parse_readings("".join(readings)), "box", [], 1, 4)[1]
    assert next(each.value for each in counters if (each.name, each.cpu) == ("tool", 0)) > 0.95


def test_each_second_shows_a_shift_within_the_trial():
    output = output_of([("start", 0), ("open", 1.1), ("second", 2), ("second", 3), ("close", 3.9)], (2, 9))
    counters = summarise(parse_readings(output), "box", [], 1, 3)[1]
    assert [(each.at, each.value) for each in counters if each.name == "busy" and each.at] == [(2, 0), (3, 1), (3.9, 1)]


@pytest.mark.parametrize("over_ssh", [False, True])
def test_a_real_tool_is_found_on_its_cpu(request, over_ssh):
    host = open_host(HostSpec("box", request.getfixturevalue("sshd").destination if over_ssh else None))
    cpu = max(os.sched_getaffinity(0))
    tag = f"spin-{os.getpid()}"
    with host.start(f"echo up; exec taskset -c {cpu} sh -c {shlex.quote(SPIN)}", limit=120, tag=tag) as tool:
        wait_until(tool.output, "the tool")
        recording = Recorder(host, ["lo"], each_second=True).start(tag, 0, 1.5)
        wait_until(lambda: "@reading late" in recording.output(), "the window to close")
        cores, counters = recording.finish()
    host.close()
    whole = figures(counters)
    assert whole["tool", cpu] > 0.9 and 0 < whole["busy", cpu] <= cores + 0.001
    assert any(each.at for each in counters) and {each.host for each in counters} == {"box"}


THREE_THREADS = """import os, threading
for _ in range(2):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(*os.listdir("/proc/self/task"), flush=True)
threading.Event().wait()"""


@pytest.mark.parametrize("ids_between", [0, 600])
def test_a_tool_that_starts_after_the_first_look_is_found_and_each_thread_read_once(ids_between):
    host, tag = LocalHost(), f"late-{os.getpid()}"
    recording = Recorder(host, ["lo"]).start(tag, 3600, 3600)
    wait_until(lambda: "@whole" in recording.output(), "the first reading")
    with host.start([sys.executable, "-c", THREE_THREADS], limit=120, tag=tag) as tool:
        wait_until(lambda: tool.output().endswith("\n"), "the tool")
        host.run(f"for n in $(seq {ids_between}); do (:); done")
        recording.finish()
    last = parse_readings(recording.output())[-1]
    ids = tool.output().split()
    assert len(ids) == 3 and all(int(each) in last.threads for each in ids)
    assert len(last.rest.strip().splitlines()) == len(last.threads)


def test_a_tool_from_before_the_ids_wrapped_stays_in_sight(tmp_path):
    tree, number = ryzen_9900x(tmp_path / "t"), 2**22 + 1  # above any id that the kernel gives out
    write_counters(tree, 0)
    tree.write(f"proc/{number}/task/{number}", stat=thread_stat(number, 100, 6))
    (tree.folder / f"proc/{number}/environ").write_text("BENCH_TRIAL=old\0")
    recording = Recorder(LocalHost(), [], root=str(tree.folder)).start("old", 0, 0.04)
    wait_until(lambda: recording.output().count("@reading late") > 1, "the readings")
    recording.abandon()
    assert [list(each.threads) for each in parse_readings(recording.output())[:4]] == [[number]] * 4


@pytest.mark.parametrize("ending", ["", "@cut\n@reading final 9\n@whole\n"])
def test_a_number_that_the_end_of_the_trial_cut_short_is_not_read(ending):
    clock = "sys/devices/system/cpu/cpu{}/cpufreq/scaling_cur_freq:{}"
    head = f"@reading close 5\ncpu0\n@whole\n{thread_stat(8, 1, 12)}\n"
    reading = parse_readings(f"{head}{clock.format(0, 5500000)}\n{clock.format(1, 55)}{ending}")[0]
    assert reading.gauges(r"devices/system/cpu/cpu(.)/\S+") == [("0", 5500000)]
    reading = parse_readings(head + thread_stat(9, 1, 12).removesuffix("2 0 0") + ending)[0]
    assert reading.threads == {8: (1, 12)}


def test_finish_does_not_wait_for_a_window_that_the_tool_never_reached():
    recording = Recorder(LocalHost(), ["lo"]).start("none", 3600, 3600)
    wait_until(lambda: "@whole" in recording.output(), "the first reading")
    recording.finish()
    assert [each.kind for each in parse_readings(recording.output())] == ["start", "final"]
    assert "@cut\n@reading final" in recording.output()


def test_an_unknown_system_gives_nothing():
    host = LocalHost()
    host.system = "Plan 9"
    assert Recorder(host, []).start("none", 0, 1).finish() == (None, [])
