"""The guest's disk image: built once per recipe, and kept outside the checkout so that all clones share it."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from lab import LabError

RECIPE = Path(__file__).parent / "recipe"
FULL = RECIPE / "full"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "bench-lab"


def image_folder(*, full: bool = False) -> Path:
    """The folder with disk.img and its SSH keys, built first if need be."""
    inputs = sorted(path for path in RECIPE.rglob("*") if path.is_file() and (full or FULL not in path.parents))
    prefix = "full-" if full else ""
    image = _cached(f"{prefix}image", inputs)
    if not image.exists():
        packages = _cached(f"{prefix}packages", [path for path in inputs if path.name == "packages.sh"])
        _build(packages, "full/packages.sh" if full else "packages.sh")
        _build(image, "image.sh", packages / "root.tar", *([FULL / "image.sh"] if full else []))
    return image


def _cached(stage: str, inputs: list[Path]) -> Path:
    digest = hashlib.sha256()
    for path in inputs:
        digest.update(bytes(path.relative_to(RECIPE)) + b"\0" + path.read_bytes() + b"\0")
    return cache_folder() / f"{stage}-{digest.hexdigest()[:12]}"


def _build(target: Path, script: str, *arguments: Path) -> None:
    """One process builds while others wait. The target appears whole or not at all."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return
        partial, log = target.with_suffix(".partial"), target.with_suffix(".log")
        as_root = [] if os.geteuid() == 0 else ["sudo"]
        if as_root and not shutil.which("sudo"):
            raise LabError("Building the lab's image needs root, and sudo is not installed. Run this as root.")
        print(f"Building {target}{' with sudo' if as_root else ''}; progress is in {log}", file=sys.stderr)
        subprocess.run([*as_root, "rm", "-rf", "--one-file-system", partial], check=True)
        partial.mkdir()
        # In a mount namespace of its own, a build that is killed leaves nothing mounted.
        command = [*as_root, "unshare", "--mount", "sh", str(RECIPE / script), str(partial), *map(str, arguments)]
        with log.open("w") as output:
            # The build inherits the lock, so that one which outlives this process is still waited for.
            built = subprocess.run(command, stdout=output, stderr=output, pass_fds=[lock.fileno()])
        if built.returncode:
            raise LabError(f"Building the lab's image failed. The end of {log}:\n{tail(log)}")
        partial.rename(target)


def tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-20:]) if log.exists() else ""
