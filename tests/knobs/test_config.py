"""The `config` knob on files as people save them."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bench.hosts import LocalHost
from bench.knobs import knob_named
from bench.model.errors import BenchError
from bench.model.findings import Consent
from tests.support.knobs import applied, find, findings, reading

HOST = LocalHost()
KNOB = knob_named("config")


def set_and_undo(before, values, name="app.conf", **more):
    """The file's bytes while the values are set. The keys go back in the order that they were set."""
    Path(name).write_bytes(before)
    changes = find(HOST, "config", {"path": name, "set": values, **more})
    olds = [reading(HOST, each.setting).configured for each in changes]
    for each in changes:
        HOST.run(KNOB.write_command(each.setting, each.value))
    assert [reading(HOST, each.setting).configured for each in changes] == [each.value for each in changes]
    during = Path(name).read_bytes()
    for each, old in zip(changes, olds, strict=True):
        HOST.run(KNOB.write_command(each.setting, old))
    assert Path(name).read_bytes() == before
    return during


@pytest.mark.parametrize(
    ("before", "value", "during"),
    [
        (b"a = 1\t\t# why\nab = 1\n", "22", b"a = 22\t\t# why\nab = 1\n"),
        (b"a = 1\n  A=3\n#a = 4\n", "2", b"a = 1\n  A=2\n#a = 4\n"),
        (b"#a = 1\nb=1", "2", b"#a = 1\nb=1\na=2"),
        (b"#a = 'x'\r\n\r\n", "y z", b"#a = 'x'\r\na = 'y z'\r\n\r\n"),
        (b"\xef\xbb\xbfa = 1\r\n# caf\xe9\r\n", "2", b"\xef\xbb\xbfa = 2\r\n# caf\xe9\r\n"),
        (b'a = "x # y" ; why\n', "z", b'a = "z" ; why\n'),
        (b"b 1\nc yes\n", "2 3", b"b 1\nc yes\na 2 3\n"),
        (b"a  900 1\n", "", b'a  ""\n'),
        (b"a\nb = 1\n", "on", b"a = on\nb = 1\n"),
        (b"a =  # none\n", "1", b"a =1  # none\n"),
        (b"a =\xc2\xa01\xc2\xa0# why\n", "2", b"a =\xc2\xa02\xc2\xa0# why\n"),
        (b"a#\n", "1", b"a#\na = 1\n"),
        (b"a: 1\n", "2", b"a: 2\n"),
        (b"", "1", b"a = 1\n"),
        (b"a = 1\n", r"$(touch x) `y` \n %s &", b"a = $(touch x) `y` \\n %s &\n"),
        (b"[x]\nb = 1\n[y]\na = 1\n", "2", b"[x]\nb = 1\n[y]\na = 2\n"),
    ],
)
def test_only_the_value_changes(before, value, during):
    assert set_and_undo(before, {"a": value}) == during


def test_a_section_gets_its_own_keys():
    before = b"[client]\nport = 1\n\n[mysqld]\nport = 2\nmax-connections = 5\n\n[dump]\nquick\n"
    during = set_and_undo(before, {"port": "3", "max_connections": "6", "new": "7"}, section="[MySQLd]")
    assert during == b"[client]\nport = 1\n\n[mysqld]\nport = 3\nmax-connections = 6\nnew = 7\n\n[dump]\nquick\n"


def test_postgres_gets_the_quotes_that_it_needs():
    during = set_and_undo(b"", {"a": "1GB", "b": "x,y", "c": "it's", "d": "0.5", "e": "'q'"}, "postgresql.conf")
    assert during == b"a = 1GB\nb = 'x,y'\nc = 'it''s'\nd = 0.5\ne = 'q'\n"


PIECES = ["a", "b", "A", " ", "\t", "=", " = ", "1", "#", " #", ";", "'", '"', "\\", "\n", "\r\n", "\na = ", "\nb", "é"]


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["", "\ufeff"]), st.lists(st.sampled_from(PIECES), max_size=14), st.permutations("abc"))
def test_any_text_comes_back(start, pieces, keys):
    set_and_undo((start + "".join(pieces)).encode(), dict(zip(keys, ["7", "", "x y"], strict=True)))


def test_a_large_file_behind_a_link_keeps_its_inode_owner_and_mode():
    real, before = Path("real.conf"), b"a = 1\n" + b"# filler \xff\n" * 200_000
    real.write_bytes(before)
    real.chmod(0o640)
    Path("link.conf").symlink_to(real)
    was = real.stat()
    with applied(HOST, "config", {"path": "link.conf", "set": {"a": "1000"}}):
        assert real.read_bytes() == b"a = 1000" + before[5:]
    assert real.read_bytes() == before and Path("link.conf").is_symlink()
    assert real.stat()[:6] == was[:6]


def test_a_file_that_cannot_grow_stays_whole():
    before = b"a = 1\n" + b"#" * 505 + b"\n"
    Path("app.conf").write_bytes(before)
    (change,) = find(HOST, "config", {"path": "app.conf", "set": {"a": "1000"}})
    script = f"trap '' XFSZ; ulimit -f 1; {KNOB.write_command(change.setting, change.value)}"
    assert subprocess.run(["sh", "-c", script], capture_output=True).returncode == 1
    assert Path("app.conf").read_bytes() == before


def test_a_file_that_shrank_grows_back_on_a_full_disk():
    Path("disk").mkdir()
    if subprocess.run("unshare --mount mount -t tmpfs bench disk", shell=True, capture_output=True).returncode:
        pytest.skip("no file system can be mounted here (root is needed)")
    before = b"a = 1000\n" + b"#" * (os.sysconf("SC_PAGE_SIZE") - 9) + b"\n"  # one byte lies in a second block
    for name in ("found", "disk/app.conf"):
        Path(name).write_bytes(before)
    (change,) = find(HOST, "config", {"path": "disk/app.conf", "set": {"a": "1"}})
    script = f"""mount -t tmpfs -o size=256k none disk && cp found disk/app.conf || exit
{KNOB.write_command(change.setting, "1")} || exit
cat /dev/zero > disk/filler
{KNOB.write_command(change.setting, "1000")} && cmp found disk/app.conf"""
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "No space left" in done.stderr


@pytest.mark.parametrize(
    ("content", "more", "said"),
    [
        (b"[x]\na = 1\n[y]\na = 2\n", {}, r"could belong to \[x\], \[y\]"),
        (b"[mysqld]\n", {"section": "mysql"}, "Did you mean 'mysqld'"),
        ("a = 1\n".encode("utf-16"), {}, "UTF-16"),
        (b"a = 1\rb = 2\r", {}, "carriage return"),
        (b"a = 1\n", {"set": {"a": "x # y"}}, "would not be read as one value"),
        (b"", {"path": "."}, "a folder"),
        (b"", {"path": "none.conf"}, "no file none.conf"),
    ],
)
def test_what_is_in_doubt_is_refused(content, more, said):
    Path("app.conf").write_bytes(content)
    with pytest.raises(BenchError, match=said):
        find(HOST, "config", {"path": "app.conf", "set": {"a": "2"}, **more})


@pytest.mark.parametrize(
    "more",
    [{"set": {}}, {"set": {"a b": "1"}}, {"set": {"a": "1\nb = 2"}}, {"set": {"a": "1", "A": "2"}}, {"ready": "true"}],
)
def test_bad_arguments(more):
    with pytest.raises(ValidationError):
        KNOB.arguments.model_validate({"path": "x", "set": {"a": "1"}, **more})


def test_postgres_safeguards_need_consent_to_be_turned_off():
    Path("app.conf").touch()
    values = {"FSYNC": "Off", "full_page_writes": "on", "synchronous_commit": "'false'", "jit": "off"}
    changes = find(HOST, "config", {"path": "app.conf", "set": values})
    assert [Consent.INSECURE in each.consents for each in changes] == [True, False, True, False]


def test_the_plan_warns_of_an_override_and_of_a_service_that_is_down():
    Path("postgresql.conf").touch()
    Path("postgresql.auto.conf").write_text("a = '1'\n")
    given = {"path": "postgresql.conf", "set": {"a": "2", "b": "2"}, "restart": "true", "ready": "false"}
    down, override = (each.text for each in findings(HOST, "config", given))
    assert "`false` fails now" in down and f"{os.getcwd()}/postgresql.auto.conf sets a too" in override
