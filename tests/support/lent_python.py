"""This interpreter, its libraries and bench on a disk, so that bench can run inside a guest, which has no Python."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

import bench

PYTHON = "/opt/python/bin/python"
_UNUSED = shutil.ignore_patterns("test", "tests", "*.a", "*.pth", "*.opt-?.pyc", "playwright", "mypy*", "scipy*")


def start_with_python(guest):
    """Its NVMe disk holds them, and is mounted at every boot."""
    guest.prepare()
    with tempfile.TemporaryDirectory() as folder:
        _gather(Path(folder))
        (guest.folder / "nvme.img").unlink()
        subprocess.run(["mkfs.ext4", "-q", "-d", folder, guest.folder / "nvme.img", "2G"], check=True)
    guest.start()
    guest.run(
        "mkdir /opt/python; echo '/dev/nvme0n1 /opt/python ext4 defaults' >> /etc/fstab; mount /opt/python;"
        "cp -n /opt/python/shared/* /usr/lib/x86_64-linux-gnu; ldconfig; sync"
    )
    if (tried := guest.ssh(f"{PYTHON} -c 'import sqlite3'")).returncode:
        pytest.skip(f"This machine's Python does not run on Debian 12: {tried.stderr}")
    return guest


def _gather(root):
    paths = sysconfig.get_paths()
    library = root / "lib" / Path(paths["stdlib"]).name
    shutil.copytree(paths["stdlib"], library, ignore=lambda *at: {*_UNUSED(*at), "site-packages"})
    # Debian's own Python looks for packages elsewhere, but every one looks beside the standard library.
    shutil.copytree(paths["purelib"], library, ignore=_UNUSED, dirs_exist_ok=True)
    shutil.copytree(Path(bench.__file__).parent, library / "bench", dirs_exist_ok=True)
    for folder in ("bin", "shared"):
        (root / folder).mkdir()
    shutil.copy(sys.executable, root / "bin/python")
    needed = subprocess.run(["ldd", sys.executable, *library.glob("lib-dynload/*.so")], capture_output=True, text=True)
    for path in set(re.findall(r"=> (/\S+)", needed.stdout)):
        shutil.copy(path, root / "shared")
