"""A QEMU process's threads. By default it names them itself over QMP: /proc may not tell its IOThreads apart."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from bench.hosts import CommandFailed, Host

NOT_RUNNING = 77  # the exit code by which a write says that its setting no longer exists
# It needs only perl-base, which has no JSON module. The socket serves one client at a time and a hypervisor uses it
# too, so the visit is short. A thread must belong to the process behind the socket: in a container, QEMU's ids differ.
_LIST_THREADS = rf"""use IO::Socket::UNIX;
my $path = shift;
$SIG{{ALRM}} = sub {{ die "QEMU does not answer on $path. Is another client connected to it?\n" }}; alarm 30;
my $qmp = IO::Socket::UNIX->new(Peer => $path) or do {{
  my $gone = $!{{ENOENT}} || $!{{ECONNREFUSED}};
  warn "No QEMU listens on $path: $!\n"; exit($gone ? {NOT_RUNNING} : 1) }};
my ($pid) = unpack "i", getsockopt($qmp, SOL_SOCKET, SO_PEERCRED);
<$qmp> =~ /"QMP"/ or die "$path is not a QMP socket.\n";
sub ask {{
  print $qmp qq({{"execute": "$_[0]"}}\n);
  while (<$qmp>) {{
    die "QEMU refused $_[0]: $_" if /^\{{"error"/;
    return s/"props": *\{{[^}}]*\}}//gr if /^\{{"return"/ }}
  die "QEMU closed $path.\n" }}
ask("qmp_capabilities");
my $replies = ask("query-cpus-fast") . ask("query-iothreads");
close $qmp;
for ($replies =~ /\{{([^{{}}]*"thread-id"[^{{}}]*)\}}/g) {{
  my ($id) = /"thread-id": *(\d+)/;
  my $name = /"cpu-index": *(\d+)/ ? "vcpu:$1" : /"id": *"([^"]+)"/ ? "iothread:$1" : next;
  open my $status, "<", "/proc/$pid/task/$id/status" or die "Thread $id is not one of the process on $path.\n";
  open my $stat, "<", "/proc/$pid/task/$id/stat" or die "Thread $id has ended.\n";
  print "$name $id ", (split " ", <$stat> =~ s/.*\) //r)[19], " ", map /^Cpus_allowed_list:\s*(.*\n)/, <$status> }}"""


@dataclass(frozen=True)
class Thread:
    id: int
    born: str  # when, which tells it from a later thread with its id
    cpus: str

    @property
    def mark(self) -> str:
        return f"{self.id}-{self.born}"


@dataclass(frozen=True)
class Qemu:
    title: str
    # Shell text that prints a line for each thread, with its name and the fields of `Thread`, or exits NOT_RUNNING.
    list_command: str

    @staticmethod
    def on_socket(socket: str) -> Qemu:
        return Qemu(f"QEMU on {socket}", shlex.join(["perl", "-e", _LIST_THREADS, "--", socket]))

    def threads(self, host: Host) -> dict[str, Thread] | None:
        """By name: `vcpu:0`, `iothread:ID`. None if it is not running."""
        done = host.run(self.list_command, check=False)
        if done.code == NOT_RUNNING:
            return None
        if not done.ok:
            raise CommandFailed(f"{host.name}: QEMU's threads cannot be listed: {done.reason}")
        return {name: Thread(int(number), *rest) for name, number, *rest in map(str.split, done.stdout.splitlines())}

    def pin_command(self, thread: str, cpus: str, mark: str) -> str:
        missing = shlex.quote(f"The {self.title} has no thread {thread}.")
        return f"""(threads=$({self.list_command}) || {{ code=$?; ! {still_runs_command(mark)} || code=1; exit $code; }}
id=$(printf '%s\\n' "$threads" | while read -r name id _; do [ "$name" != {shlex.quote(thread)} ] || echo "$id"; done)
[ -n "$id" ] || {{ printf '%s\\n' {missing} >&2; exit {NOT_RUNNING}; }}
{self.pin_by_id(thread, cpus)})"""

    def pin_by_id(self, thread: str, cpus: str) -> str:
        """Shell text, in which `$id` is the thread's."""
        return f'taskset -pc {shlex.quote(cpus)} "$id" >/dev/null'

    def permanent_command(self, thread: str, cpus: str, mark: str = "") -> str:
        """For its hypervisor's start hook."""
        return self.pin_command(thread, cpus, mark)


def still_runs_command(mark: str) -> str:
    """Whether the thread that had this `Thread.mark` lives. A socket that is gone does not show that its QEMU is."""
    number, _, born = mark.partition("-")
    if not (number.isdecimal() and born.isdecimal()):
        return "false"
    return f"sed 's/.*) //' /proc/{number}/stat 2>/dev/null | cut -d' ' -f1,20 | grep -qx '[^Z] {born}'"
