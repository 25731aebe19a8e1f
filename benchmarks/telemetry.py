"""What telemetry costs a 5 s trial, on this machine and on the files of one with 256 CPUs. Exits 1 on a miss.

The large machine's files are plain ones in the kernel's formats, so the kernel's own time to make them is left out.
"""

import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.hosts import LocalHost
from bench.system.telemetry import Recorder

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.trees import CPU, Tree, interrupts_text, stat_text, thread_stat

WARMUP, MEASURE, REPEATS = 0.2, 5.0, 3
COPIES, APART = 21, 0.137
WALL_LIMIT, CPU_LIMIT = 1.03, 0.005


def large_machine(folder):
    """256 CPUs, a NIC with 64 IRQs among 330, and 2000 processes, one of which is the tool, with 8 threads."""
    tree = Tree(folder).processor(128, per_l3=8, threads=2, per_node=64)
    tree.interrupts = {irq: (f"nvme0q{irq - 200}", {irq % 256: 10**6}) for irq in range(200, 466)}
    card = tree.nic(irqs={irq: (f"mlx5_comp{irq - 100}@pci:0000:01:00.0", irq - 100) for irq in range(100, 164)})
    tree.sensor(card, "mlx5", 45)
    for cpu in tree.cpus:
        tree.write(f"{CPU}/cpu{cpu}/cpufreq", scaling_cur_freq=3_000_000)
    for process in range(1, 2001):
        tree.write(f"proc/{process}", environ="")
    (tree.folder / "proc/2000/environ").write_text("BENCH_TRIAL=benchmark\0")
    for thread in range(2000, 2008):
        tree.write(f"proc/2000/task/{thread}", stat=thread_stat(thread, 100, 0))
    return tree.write_irq_counts()


def advance(tree, seconds):
    """Replaces the counters' files whole, so that the script never sees half of one."""
    texts = {
        "stat": stat_text(dict.fromkeys(tree.cpus, (50 * seconds, seconds, 49 * seconds, 0))),
        "interrupts": interrupts_text(tree.cpus, tree.interrupts),
    }
    for name, text in texts.items():
        tree.write("proc", new=text)
        (tree.folder / "proc/new").replace(tree.folder / "proc" / name)


def recorder_of(tree, each_second=False):
    recorder = Recorder(LocalHost(), [], each_second, root=str(tree.folder) if tree else "")
    if tree:
        recorder.ports = ["fast0"]
        advance(tree, 1)
    return recorder


def added_seconds(tree):
    """What telemetry adds to a trial's wall time."""
    recorder = recorder_of(tree)
    recorder.start("rehearsal", 1, 1).abandon()  # what happens once in a run is start-up
    began = time.perf_counter()
    recording = recorder.start("benchmark", WARMUP, MEASURE)
    started = time.perf_counter()
    time.sleep(WARMUP + MEASURE / 2)
    if tree:
        advance(tree, 2)
    time.sleep(max(started + WARMUP + MEASURE - time.perf_counter(), 0))
    ended = time.perf_counter()
    cores, _ = recording.finish()
    assert cores is not None, "nothing was recorded"
    return started - began + time.perf_counter() - ended


def living_children_cpu(pid):
    """wait4 counts a child only once it has ended, which would put its start inside the window."""
    seconds = 0.0
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            seconds += int(Path(f"/proc/{child}/schedstat").read_text().split()[0]) / 1e9
    return seconds


def script_cpu(recorder, opens_in, seconds):
    """The median CPU time of the script's first `seconds`. The copies start apart, so that they seldom work at once."""
    command = ["sh", "-c", recorder._script("benchmark", opens_in, MEASURE)]
    environment = os.environ | {"LC_ALL": "C"}  # as for every command on a host
    copies, used = [], []
    for _ in range(COPIES):
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True)
        copies.append((process, time.perf_counter() + seconds))
        time.sleep(APART)
    for process, end in copies:
        time.sleep(max(end - time.perf_counter(), 0))
        asleep = living_children_cpu(process.pid)
        os.killpg(process.pid, signal.SIGKILL)
        usage = os.wait4(process.pid, 0)[2]
        used.append(usage.ru_utime + usage.ru_stime + asleep)
    return statistics.median(used)


def within_limits(name, tree):
    added = statistics.median(added_seconds(tree) for _ in range(REPEATS))
    before_the_window = script_cpu(recorder_of(tree), 1000, 1)
    edges, each_second = (
        (script_cpu(recorder_of(tree, each_second), WARMUP, WARMUP + MEASURE) - before_the_window) / MEASURE
        for each_second in (False, True)
    )
    wall = 1 + added / MEASURE
    print(f"{name}:")
    print(f"  wall time            {wall:.4f} times the trial's (limit {WALL_LIMIT}); {added * 1000:.1f} ms")
    print(f"  the window's edges   {edges:.2%} of a core (limit {CPU_LIMIT:.1%})")
    print(f"  with each_second     {each_second:.2%} of a core")
    return wall <= WALL_LIMIT and edges < CPU_LIMIT


if __name__ == "__main__":
    with LocalHost().start("sleep 600", limit=600, tag="benchmark"):
        met = [within_limits("this machine", None)]
    with tempfile.TemporaryDirectory() as folder:
        tree = large_machine(Path(folder, "tree"))
        met.append(within_limits("256 CPUs", tree))
        shutil.rmtree(tree.folder / "sys/kernel/irq")
        met.append(within_limits("256 CPUs, from /proc/interrupts", tree))
    sys.exit(0 if all(met) else 1)
