"""Follows a page of the manual as its reader would. docs/contributing/development.md gives the pages' side."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_VARIES = re.compile(r"\d|\.\.\.|better|worse|inconclusive|no change|^warning")
_READERS_FOLDER = re.compile(r"/\S*/(?=orders/)")  # plans give whole paths


def files_of(page):
    return {name: text for _, name, text in _BLOCK.findall((ROOT / "docs" / page).read_text()) if name}


def follow(page, bench, faster):
    """Saves the page's files, types its commands, and checks their output. Returns each command with its output.

    `bench` is the fixture `bench_here`. `faster` is some text of the commands, and the text that takes less time.
    """
    transcript = []
    for language, name, text in _BLOCK.findall((ROOT / "docs" / page).read_text()):
        if name:
            Path(name).write_text(text)
        for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, *shown = entry.splitlines()
            printed = _type(command.replace(*faster), bench)
            missing = [line for line in _steady_lines(shown) if line not in _steady_lines(printed.splitlines())]
            assert not missing, f"`{command}` no longer prints {missing}:\n{printed}"
            transcript.append((command, printed))
    return transcript


def _type(command, bench):
    program, *arguments = shlex.split(command)
    if program == "bench":
        return bench(*arguments).output
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-c", f"{command} 2>&1 && pwd >&2"], capture_output=True, text=True, env=env)
    assert done.returncode == 0, f"`{command}` exited {done.returncode}:\n{done.stdout}{done.stderr}"
    os.chdir(done.stderr.strip())  # the command may have been `cd`
    return done.stdout


def _steady_lines(lines):
    """Those that no measurement changes, without the padding of tables."""
    plain = (" ".join(_READERS_FOLDER.sub("", line).replace("95%", "").split()) for line in lines)
    return [line for line in plain if line and not _VARIES.search(line)]
