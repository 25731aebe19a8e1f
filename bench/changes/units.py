"""systemd units that the next boot starts."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from bench.hosts import Host

_FOLDER = "/etc/systemd/system"
# A unit hands root to whoever can write its script, and runs in the first namespaces, whichever the login had.
_MAY_RUN = """[ "$(id -u)" = 0 ] && [ -d /run/systemd/system ] && [ -w /etc/systemd/system ] || exit
for kind in net mnt; do [ "$(readlink /proc/self/ns/$kind)" = "$(readlink /proc/1/ns/$kind)" ] || exit; done
until [ -d "$folder" ]; do folder=$(dirname "$folder"); done
case $(stat -fc %T "$folder") in tmpfs | ramfs) exit 1 ;; esac
for folder in "$folder" "$(cd "$folder" && pwd -P)"; do
  while :; do
    [ -z "$(find -H "$folder" -prune \\( ! -user 0 -o -perm -020 -o -perm -002 \\))" ] || exit
    [ "$folder" != / ] && folder=$(dirname "$folder") || break
  done
done; true"""


def may_run_at_boot(host: Host, folder: str) -> bool:
    return host.run(f"folder={shlex.quote(folder)}\n{_MAY_RUN}", check=False).ok


def path_of(name: str) -> str:
    return f"{_FOLDER}/{name}.service"


def removal(name: str) -> list[str]:
    return ["/bin/rm", "-f", path_of(name), f"{_FOLDER}/multi-user.target.wants/{name}.service"]


def install(host: Host, name: str, text: str) -> None:
    unit, link = removal(name)[2:]
    folder = link.rpartition("/")[0]
    host.run(f"cat > {unit} && mkdir -p {folder} && ln -sf {unit} {link} && sync {unit} {_FOLDER} {folder}", stdin=text)


def unit(description: str, command: Sequence[str], *service: str) -> str:
    return "\n".join(
        [
            f"[Unit]\nDescription={description}\nWants=network-online.target",
            "After=network-online.target remote-fs.target multi-user.target\n",
            f"[Service]\nExecStart={' '.join(map(_quoted, command))}",
            *service,
            "",
        ]
    )


def lease_unit(command: Sequence[str]) -> str:
    # A service that the undo starts again must outlive it.
    return unit("Put this host back unless its bench run goes on", command, "KillMode=process")


def _quoted(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$")):
        word = word.replace(special, escaped)
    return f'"{word}"'
