"""What telemetry costs a 5 s trial, on this machine and on the files of one with 256 CPUs. Exits 1 on a miss.

The large machine's files are plain ones in the kernel's formats, so the kernel's own time to make them is left out.
"""

import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.hosts import LocalHost
from bench.hosts.telemetry import Recorder

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.trees import CPU, Tree, interrupts_text, stat_text

WARMUP, MEASURE, REPEATS = 0.2, 5.0, 3
SECONDS_READ = 4  # the readings that each_second adds to such a window
WALL_LIMIT, CPU_LIMIT = 1.03, 0.005


def large_machine(folder):
    """256 CPUs, a NIC with 64 IRQs among 330, and 2000 processes."""
    tree = Tree(folder).processor(128, per_l3=8, threads=2, per_node=64)
    tree.interrupts = {irq: (f"nvme0q{irq - 200}", {irq % 256: 10**6}) for irq in range(200, 466)}
    card = tree.nic(irqs={irq: (f"mlx5_comp{irq - 100}@pci:0000:01:00.0", irq - 100) for irq in range(100, 164)})
    tree.sensor(card, "mlx5", 45)
    for cpu in tree.cpus:
        tree.write(f"{CPU}/cpu{cpu}/cpufreq", scaling_cur_freq=3_000_000)
    for process in range(1, 2001):
        tree.write(f"proc/{process}", environ="")
    return tree


def advance(tree, seconds):
    """Replaces the counters' files whole, so that the script never sees half of one."""
    texts = {
        "stat": stat_text(dict.fromkeys(tree.cpus, (50 * seconds, seconds, 49 * seconds, 0))),
        "interrupts": interrupts_text(tree.cpus, tree.interrupts),
    }
    for name, text in texts.items():
        tree.write("proc", new=text)
        (tree.folder / "proc/new").replace(tree.folder / "proc" / name)


def trial(tree, each_second):
    """The seconds that telemetry adds to a trial's wall time, and the CPU seconds of its script."""
    recorder = Recorder(LocalHost(), [], each_second, root=str(tree.folder) if tree else "")
    if tree:
        recorder.ports = ["fast0"]
        advance(tree, 1)
    recorder.start("rehearsal", 1, 1).abandon()  # what happens once in a run is start-up
    used, began = children_cpu(), time.perf_counter()
    recording = recorder.start("benchmark", WARMUP, MEASURE)
    started = time.perf_counter()
    time.sleep(WARMUP + MEASURE / 2)
    if tree:
        advance(tree, 2)
    time.sleep(max(started + WARMUP + MEASURE - time.perf_counter(), 0))
    ended = time.perf_counter()
    cores, _ = recording.finish()
    added = started - began + time.perf_counter() - ended
    assert cores is not None, "nothing was recorded"
    return added, children_cpu() - used


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def within_limits(name, tree):
    edges, seconds = ([trial(tree, each_second) for _ in range(REPEATS)] for each_second in (False, True))
    added = statistics.median(wall for wall, _ in edges)
    edge_cpu, second_cpu = (statistics.median(cpu for _, cpu in trials) for trials in (edges, seconds))
    reading = (second_cpu - edge_cpu) / SECONDS_READ
    wall, share = 1 + added / MEASURE, 2 * reading / MEASURE
    print(f"{name}:")
    print(f"  wall time            {wall:.4f} times the trial's (limit {WALL_LIMIT}); {added * 1000:.1f} ms")
    print(f"  the window's edges   {share:.2%} of a core (limit {CPU_LIMIT:.1%}); {reading * 1000:.1f} ms a reading")
    print(f"  with each_second     {reading:.2%} of a core")
    return wall <= WALL_LIMIT and share < CPU_LIMIT


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        met = [within_limits("this machine", None), within_limits("256 CPUs", large_machine(Path(folder, "tree")))]
    sys.exit(0 if all(met) else 1)
