"""Local and SSH hosts behave alike."""

import glob
import shlex

import pytest

from bench.hosts import CommandFailed, HostLost, HostSpec, LocalHost, open_host
from bench.model.errors import BenchError
from tests.support.bed import has_ended
from tests.support.waiting import wait_until

AWKWARD = "a b'c\"d;e$(touch ran)[x]*"


@pytest.fixture(params=["local", "ssh"])
def host(request):
    destination = request.getfixturevalue("sshd").destination if request.param == "ssh" else None
    opened = open_host(HostSpec("box", destination))
    yield opened
    opened.close()


def test_words_and_input_stay_data(host):
    assert host.run(["printf", "%s", AWKWARD]).stdout == AWKWARD
    assert host.run("cat", stdin=AWKWARD).stdout == AWKWARD


def test_a_commands_own_255_is_not_a_lost_connection(host):
    done = host.run("echo task failed >&2; exit 255", check=False)
    assert (done.code, done.reason) == (255, "task failed")
    with pytest.raises(CommandFailed, match=r"box: .* failed: task failed"):
        host.run("echo task failed >&2; exit 1")


def test_files_are_read_found_and_resolved(host, tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    (folder / "one").write_text("1\n2\n")
    (folder / "empty").write_text("")
    (folder / "link").symlink_to("one")
    pattern = glob.escape(str(folder))
    assert host.read(f"{folder}/one") == "1\n2\n"
    assert host.read(f"{folder}/missing") is None
    assert host.read_all(f"{pattern}/*", f"{pattern}/one", "/sys/class/net/lo/speed") == {
        f"{folder}/one": "1\n2",
        f"{folder}/link": "1\n2",
        f"{folder}/empty": "",
    }
    assert host.read_all(f"{pattern}/none*") == {}
    assert host.glob(f"{pattern}/[eo]*", f"{pattern}/none") == [f"{folder}/empty", f"{folder}/one"]
    assert host.resolve(f"{folder}/link", f"{folder}/none") == {f"{folder}/link": f"{folder}/one"}


def test_a_tool_gives_its_output_and_exit_code(host):
    with host.start('echo "$BENCH_TRIAL"; exit 3', limit=60, tag="t1") as process:
        done = process.wait()
    assert (done.code, done.stdout, done.stderr) == (3, "t1\n", "")


def test_a_stopped_tool_ends_even_if_it_ignores_sigterm(host):
    with host.start("trap '' TERM; echo $$; exec sleep 600", limit=600) as process:
        pid = int(wait_until(process.output, "the tool to start"))
    wait_until(lambda: has_ended(pid), "the tool to end")


def test_a_hung_tool_is_stopped_at_its_limit(host):
    done = host.start("sleep 600", limit=0.3).wait()
    assert done.timed_out
    assert not done.ok


def test_a_tool_that_floods_its_output_is_stopped(host, monkeypatch):
    monkeypatch.setattr("bench.hosts.process.MAX_OUTPUT_BYTES", 1 << 20)
    assert "more than 1 MiB" in host.start("head -c 2000000 /dev/zero; sleep 600", limit=600).wait().reason


def test_a_cut_connection_ends_the_tool_and_the_next_command_reconnects(sshd):
    host = open_host(HostSpec("box", sshd.destination))
    process = host.start("echo $$; exec sleep 600", limit=600)
    pid = int(wait_until(process.output, "the tool to start"))
    sshd.cut_connections()
    with pytest.raises(HostLost, match="box"):
        process.wait()
    wait_until(lambda: has_ended(pid), "the tool to end")
    assert host.run("echo back").stdout == "back\n"
    host.close()


def test_commands_share_one_login(sshd):
    host = open_host(HostSpec("box", sshd.destination))
    assert len({host.run("echo $SSH_CONNECTION").stdout for _ in range(3)}) == 1
    assert host.address == "127.0.0.1"
    host.close()


@pytest.mark.parametrize("destination", ["box rm -rf x", shlex.quote("a;b"), "-f box", "'open", "-p 22"])
def test_a_destination_is_never_a_command(destination):
    with pytest.raises(BenchError):
        open_host(HostSpec("box", destination))


def test_a_tool_built_from_source_is_found_under_rhels_sudo(monkeypatch):
    monkeypatch.setenv("PATH", "/sbin:/bin:/usr/sbin:/usr/bin")  # its secure_path
    assert "/usr/local/bin" in LocalHost().run('echo "$PATH"').stdout.strip().split(":")
