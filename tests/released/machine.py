"""A machine made of files in one folder, and the `bench` command on it."""

import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
MADE = HERE / "made"
DATABASE = "results/bench.db"


class Machine:
    def __init__(self, folder, code=HERE.parent.parent):
        self.folder = folder
        guard = folder / "guard"
        guard.mkdir(parents=True)
        # Nothing here may reboot the real machine: bench finds only these stand-ins, and with a password in its
        # environment it neither installs its boot unit nor calls them.
        for program in ("systemctl", "reboot", "shutdown"):
            (guard / program).write_text("#!/bin/sh\nexit 1\n")
            (guard / program).chmod(0o755)
        self.environment = {name: value for name, value in os.environ.items() if name != "BENCH_DB"} | {
            "PATH": f"{guard}:{os.environ['PATH']}",
            "PGPASSWORD": "unused",
            "PYTHONPATH": f"{code}:{HERE / 'plugin'}",
            "BENCH_STATE_DIR": str(folder / "state"),
        }
        self.placeholders = {
            "/@FOLDER@": str(folder),
            "@BOOT@": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            '"@MACHINE@"': f'"{socket.gethostname()}"',
        }

    def start(self, *words, **options):
        return subprocess.Popen(words, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, **options)

    def run(self, *words, code=0):
        """Returns all that it printed."""
        process = self.start(*words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        said = process.communicate()[0]
        assert process.returncode == code and "Traceback" not in said, f"exit {process.returncode}\n{said}"
        return said

    def bench(self, *arguments, code=0):
        return self.run(sys.executable, "-m", "bench", *arguments, code=code)

    def load(self, name):
        """Become the machine as the release left it."""
        for source in filter(Path.is_file, (MADE / name).rglob("*")):
            text, path = source.read_text(), self.folder / source.relative_to(MADE / name)
            for placeholder, value in self.placeholders.items():
                text = text.replace(placeholder, value)
            path.parent.mkdir(exist_ok=True)
            if path.suffix == ".sql":
                with closing(sqlite3.connect(path.with_suffix(".db"))) as database:
                    database.executescript(text)
            else:
                path.write_text(text)
        return self

    def read(self, *names):
        return tuple((self.folder / name).read_text() for name in names)

    @property
    def is_released(self):
        return not [*self.folder.glob("state/lock"), *self.folder.glob("state/undo-*")]
