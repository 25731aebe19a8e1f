"""An ACPI table that gives every vCPU three idle states, so that the guest runs acpi_idle."""

import subprocess
from pathlib import Path

EXIT_LATENCIES_US = (1, 18, 350)


def table_source(cpus: int) -> str:
    # Every state is of type 1, which the kernel enters by HLT. The deeper types are entered by reading a port,
    # which returns at once under QEMU: an idle guest would keep the host's CPUs busy.
    states = ", ".join(
        f"Package () {{ ResourceTemplate () {{ Register (FFixedHW, 1, 1, 0, 0) }}, 1, {latency}, 0 }}"
        for latency in EXIT_LATENCIES_US
    )
    processors = [rf"\_SB.CPUS.C{cpu:03X}" for cpu in range(cpus)]
    return "\n".join(
        [
            'DefinitionBlock ("", "SSDT", 2, "BENCH", "IDLE", 1) {',
            *(f"External ({processor}, ProcessorObj)" for processor in processors),
            *(
                f"Scope ({processor}) {{ Name (_CST, Package () {{ {len(EXIT_LATENCIES_US)}, {states} }}) }}"
                for processor in processors
            ),
            "}\n",
        ]
    )


def write_table(folder: Path, cpus: int) -> None:
    """Leaves idle.aml in the folder."""
    (folder / "idle.asl").write_text(table_source(cpus))
    subprocess.run(["iasl", "idle.asl"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
