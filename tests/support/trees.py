"""Writes the /sys and /proc of a made-up machine, in the kernel's formats."""

from pathlib import Path

from bench.hosts.sysroot import Sysroot
from bench.model.cpusets import format_cpu_list, format_cpu_mask

CPU = "sys/devices/system/cpu"


class Tree:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.cpus = []
        self.interrupts = {}  # by IRQ: its name, and its counts by CPU
        (self.folder / "sys").mkdir(parents=True)

    @property
    def files(self):
        return Sysroot(self.folder)

    def write(self, folder, **files):
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.folder / folder / name).write_text(f"{text}\n")
        return self

    def link(self, path, target):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).symlink_to(target)

    def processor(self, cores, *, per_l3, threads=1, per_node=None, offline=(), model="Test processor"):
        """Core n has CPUs n, n + cores ... A node is also a socket. With `per_l3` None there is no L3 cache."""

        def sharing(cpu, size):
            return [other for other in range(cores * threads) if other % cores // size == cpu % cores // size]

        self.cpus = [cpu for cpu in range(cores * threads) if cpu not in offline]
        self.write(CPU, online=format_cpu_list(self.cpus)).write("proc", cpuinfo=f"model name\t: {model}")
        for cpu in self.cpus:
            node = cpu % cores // (per_node or cores)
            siblings = format_cpu_list(sharing(cpu, 1))
            self.write(f"{CPU}/cpu{cpu}/topology", physical_package_id=node, thread_siblings_list=siblings)
            self.write(f"{CPU}/cpu{cpu}/cache/index0", level=2, shared_cpu_list=siblings)
            if per_l3:
                shared = format_cpu_list(sharing(cpu, per_l3))
                self.write(f"{CPU}/cpu{cpu}/cache/index1", level=3, shared_cpu_list=shared)
            self.write(f"sys/devices/system/node/node{node}", cpumap=format_cpu_mask(sharing(cpu, per_node or cores)))
        return self

    def nic(self, name="fast0", *, address="0000:01:00.0", node=-1, speed=100_000, link=(8, 16), irqs=None, mtu=1500):
        """`irqs` gives each IRQ's name and CPU. The card can do x16 at 8 GT/s. Returns its folder."""
        device = f"sys/devices/pci0000:00/0000:00:01.1/{address}"
        self.write(device, numa_node=node, uevent="DRIVER=mlx5_core").pcie_link(device, *link)
        self.write(f"{device}/net/{name}", operstate="up", speed=speed, mtu=mtu, duplex="full")
        self.link(f"{device}/net/{name}/device", f"../../../{address}")
        self.link(f"sys/class/net/{name}", f"../../{device.removeprefix('sys/')}/net/{name}")
        for irq, (irq_name, cpu) in (irqs or {}).items():
            self.write(f"{device}/msi_irqs", **{str(irq): "msix"})
            self.write(f"proc/irq/{irq}", smp_affinity_list=format_cpu_list(self.cpus), effective_affinity_list=cpu)
            self.interrupts[irq] = (irq_name, {cpu: 2})
        self.write("proc", interrupts=interrupts_text(self.cpus, self.interrupts))
        return device

    def write_irq_counts(self):
        """Each IRQ's own file, as since Linux 4.9. Unlike /proc/interrupts, it has a column for an offline CPU."""
        possible = range(max(self.cpus) + 1)
        for irq, (_, counts) in self.interrupts.items():
            self.write(f"sys/kernel/irq/{irq}", per_cpu_count=",".join(str(counts.get(cpu, 0)) for cpu in possible))
        return self.write(CPU, possible=format_cpu_list(possible))

    def pcie_link(self, device, speed, width):
        self.write(device, current_link_speed=f"{speed:.1f} GT/s PCIe", current_link_width=width)
        return self.write(device, max_link_speed="8.0 GT/s PCIe", max_link_width=16)

    def sensor(self, device, name, celsius, critical=None, number=0):
        folder = f"{device}/hwmon/hwmon{number}"
        self.write(folder, name=name, temp1_input=round(celsius * 1000))
        if critical:
            self.write(folder, temp1_crit=round(critical * 1000))
        self.link(f"sys/class/hwmon/hwmon{number}", f"../../{folder.removeprefix('sys/')}")


def interrupts_text(cpus, interrupts):
    lines = [" " * 11 + "".join(f"CPU{cpu:<8}" for cpu in cpus)]
    for irq, (name, counts) in sorted(interrupts.items()):
        lines.append(f"{irq:>4}: {''.join(f'{counts.get(cpu, 0):>10} ' for cpu in cpus)} PCI-MSIX {irq}-edge  {name}")
    return "\n".join([*lines, " ERR:          0"])


def stat_text(ticks):
    """From, by CPU: user, softirq, idle and steal."""
    rows = [f"cpu{cpu} {user} 0 0 {idle} 0 0 {soft} {steal} 0 0" for cpu, (user, soft, idle, steal) in ticks.items()]
    return "\n".join(["cpu  0 0 0 0 0 0 0 0 0 0", *rows, "intr 0"])


def thread_stat(number, ticks, cpu):
    return f"{number} (a) (b) R {'0 ' * 10}{ticks} 0 {'0 ' * 23}{cpu} 0 0"


def ryzen_9900x(folder, link=(8, 16)):
    """The machine of the 100 GbE study, with the IRQ numbers and names that it published."""
    tree = Tree(folder).processor(12, per_l3=6, model="AMD Ryzen 9 9900X 12-Core Processor")
    queues = {irq: (f"mlx5_comp{n}@pci:0000:01:00.0", n) for n, irq in enumerate([99, *range(109, 120)])}
    tree.card = tree.nic("enp1s0f0np0", link=link, irqs={98: ("mlx5_async0@pci:0000:01:00.0", 10), **queues})
    second = {101: ("mlx5_async0@pci:0000:01:00.1", 11), 102: ("mlx5_comp0@pci:0000:01:00.1", 0)}
    tree.nic("enp1s0f1np1", address="0000:01:00.1", link=link, irqs=second)
    return tree.write("sys/class/net/enp1s0f1np1", operstate="down", speed=-1)
