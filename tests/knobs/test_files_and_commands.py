import os

import pytest
from pydantic import ValidationError

from bench.knobs import NotYet, knob_named
from bench.model.errors import BenchError
from tests.support.knobs import applied, find, findings, reading, wanted, write

AWKWARD = ["a b", "it's", 'say "x"', "$(touch made); `touch made`", "* -n \\n %s", "", "two\nlines"]


@pytest.mark.parametrize(
    "content",
    [
        b"0\n",
        b"0",
        b"",
        b"\n",
        b"0\r\n",
        b"a\n\n b \n\n",
        b"\xef\xbb\xbf\xc2\xb5 %s \\n'",
        b"none [kyber] bfq\n",
        b"7 \n",
    ],
)
def test_an_ordinary_file_comes_back_byte_for_byte(local, tmp_path, content):
    path = tmp_path / "a 'file'; $(x) [1]*"
    path.write_bytes(content)
    with applied(local, "file", {"path": str(path), "value": "7"}):
        assert path.read_bytes().rstrip(b"\r\n") == b"7"
    assert path.read_bytes() == content


@pytest.mark.parametrize("value", AWKWARD)
def test_a_value_for_a_file_stays_data(local, tmp_path, value):
    (tmp_path / "knob").write_text("0\n")
    with applied(local, "file", {"./knob": value}):
        assert (tmp_path / "knob").read_text() == value + "\n"
    assert os.listdir(tmp_path) == ["knob"]


def test_a_glob_names_each_real_file_once(local, tmp_path):
    for name in "ab":
        (tmp_path / f"q{name}").write_text("0\n")
    (tmp_path / "qc").symlink_to("qa")
    changes = find(local, "file", {"path": f"{tmp_path}/q*", "value": "1"})
    assert [change.setting.key for change in changes] == [f"{tmp_path}/qa", f"{tmp_path}/qb"]


def test_no_file_is_created(local, tmp_path):
    (tmp_path / "rq_affinity").write_text("0")
    with pytest.raises(BenchError, match="Did you mean 'rq_affinity'") as refusal:
        find(local, "file", {"path": f"{tmp_path}/rq_afinity", "value": "1"})
    assert not isinstance(refusal.value, NotYet)
    with pytest.raises(NotYet):
        find(local, "file", {"path": f"{tmp_path}/new", "value": "1", "later": "true"})
    (change,) = find(local, "file", {"path": "rq_affinity", "value": "1"})
    (tmp_path / "rq_affinity").unlink()
    assert reading(local, change.setting) is None
    assert not local.run(knob_named("file").write_command(change.setting, "1"), check=False).ok
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["/dev/null", "pipe", ".", "binary", "latin", "large"])
def test_what_cannot_be_put_back_is_refused(local, tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    for file, content in {"binary": b"a\0b", "latin": b"\xb5s", "large": b"x" * 100_000}.items():
        (tmp_path / file).write_bytes(content)
    with pytest.raises(BenchError, match=r"device|UTF-8"):
        find(local, "file", {"path": name, "value": "1"})


def test_sysfs_gets_back_the_selected_choice_and_what_it_resets(tree):
    queue = "/sys/block/sdb/queue"
    tree.put({f"{queue}/scheduler": "none [mq-deadline] kyber", f"{queue}/nr_requests": "64"})
    with applied(tree, "file", {f"{queue}/scheduler": "none"}) as old:
        assert list(old.values()) == ["mq-deadline", "64"]
        tree.put({f"{queue}/nr_requests": "1023"})
    assert (tree.text(f"{queue}/scheduler"), tree.text(f"{queue}/nr_requests")) == ("mq-deadline", "64")


@pytest.mark.parametrize(
    ("name", "typed", "shown", "same"),
    [
        ("rps_cpus", "1,00000002", "0001,00000002", True),
        ("rps_cpus", "10", "00000001", False),
        ("smp_affinity_list", "3,1,2", "1-3", True),
        ("enable", "1", "Y", True),
        ("size", "0x10", "16", True),
        ("size", "10", "16", False),
    ],
)
def test_kernel_values_are_compared_by_meaning(tree, name, typed, shown, same):
    tree.put({f"/sys/x/{name}": shown})
    (change,) = find(tree, "file", {f"/sys/x/{name}": typed})
    assert knob_named("file").same(change.setting, typed, shown) is same


def test_a_kernel_file_of_several_lines_or_one_way_is_refused(tree):
    tree.put({"/proc/table": "a\nb"})
    assert [finding.blocks for finding in findings(tree, "file", {"/proc/table": "a"})] == [True]
    tree.put({"/proc/kmsg": "", "/proc/trigger": "", "/sys/folder/file": ""})
    (tree.root / "proc/kmsg").chmod(0o400)
    (tree.root / "proc/trigger").chmod(0o200)
    for path in ("/proc/kmsg", "/proc/trigger", "/sys/folder"):
        with pytest.raises(BenchError, match="both read and written"):
            find(tree, "file", {path: "1"})


def test_sysctl_and_file_agree_on_a_setting(tree):
    tree.put({"/proc/sys/net/ipv4/conf/eth0.5/rp_filter": "0"})
    key = {"net.ipv4.conf.eth0/5.rp_filter": "1"}
    assert wanted(tree, "file", {"/proc/sys/net/ipv4/conf/eth0.5/rp_filter": "1"}) == key
    for given in (key, {"net/ipv4/conf/eth0.5/rp_filter": "1"}, "net.ipv4.conf.*.rp_filter = 1"):
        assert wanted(tree, "sysctl", given) == key


def test_sysctl_refusals(tree):
    tree.put({"/proc/sys/net/core/busy_read": "0", "/proc/sys/kernel/modules_disabled": "0"})
    for typo in ("net.core.busyread", "net.cor.busy_read"):
        with pytest.raises(BenchError, match=r"Did you mean 'net\.core\.busy_read'"):
            find(tree, "sysctl", {typo: "1"})
    with pytest.raises(NotYet):
        find(tree, "sysctl", {"net.bridge.bridge-nf-call-iptables": "0"})
    with pytest.raises(BenchError, match="cannot be undone"):
        find(tree, "sysctl", {"kernel.modules_disabled": "1"})
    with pytest.raises(ValidationError):
        find(tree, "sysctl", {"net/../../../etc/passwd": "1"})


@pytest.mark.parametrize(
    "template", ["$value", '"$value"', "'$value'", "${value}", '"$(printf %s $value)"', "''$value\"\""]
)
def test_a_value_for_a_command_stays_data(local, tmp_path, template):
    (tmp_path / "knob").write_text("old 'one'\n")
    given = {"get": "cat knob", "set": f"printf '%s\\n' {template} > knob # done", "value": " ".join(AWKWARD)}
    with applied(local, "command", given):
        assert (tmp_path / "knob").read_text() == given["value"] + "\n"
        for value in AWKWARD:
            (change,) = find(local, "command", given | {"value": value})
            write(local, change.setting, change.value)
            assert (tmp_path / "knob").read_text() == value + "\n"
    assert (tmp_path / "knob").read_text() == "old 'one'\n"
    assert os.listdir(tmp_path) == ["knob"]


def test_a_command_is_undone_from_any_folder(local, tmp_path, monkeypatch):
    (tmp_path / "knob").write_text("0\n")
    (tmp_path / "elsewhere").mkdir()
    with applied(local, "command", {"get": "cat knob", "set": "echo $value > knob", "value": "1"}):
        monkeypatch.chdir("elsewhere")
    assert (tmp_path / "knob").read_text() == "0\n"


def test_a_command_that_could_not_be_undone_is_refused(local):
    with pytest.raises(BenchError, match="no-such-tool: not found"):
        find(local, "command", {"get": "no-such-tool show", "set": "echo $value", "value": "1"})
    with pytest.raises(ValidationError, match="must use"):
        find(local, "command", {"get": "echo 0", "set": "echo 1", "value": "1"})
    with pytest.raises(BenchError, match="UTF-8"):
        find(local, "command", {"get": r"printf 'caf\351'", "set": "echo $value", "value": "1"})
    with pytest.raises(BenchError, match=r"`kill \$\$` failed"):
        find(local, "command", {"get": "kill $$", "set": "echo $value", "value": "1"})


@pytest.mark.parametrize("opening", ["'EOF'", '"EOF"', "\\EOF", "- 'EOF'"])
def test_a_quoted_here_document_cannot_take_the_value(local, opening):
    given = {"get": "echo 0", "value": "1"}
    with pytest.raises(ValidationError, match="<<EOF, unquoted"):
        find(local, "command", {**given, "set": f"cat <<{opening} > knob\nmode\n$value\nEOF\n"})
    assert find(local, "command", {**given, "set": f"cat <<{opening} > knob\nmode\nEOF\necho $value >> knob"})


@pytest.mark.parametrize(
    ("text", "said"), [('echo "$value > knob', "not valid for sh"), ("no-such-tool set $value", "'no-such-tool'")]
)
def test_a_slip_in_set_is_found_before_the_run(local, text, said):
    (finding,) = findings(local, "command", {"get": "echo 0", "set": text, "value": "1"})
    assert finding.blocks
    assert said in finding.text


def test_set_is_not_run_by_its_check(local, tmp_path):
    assert findings(local, "command", {"get": "echo 0", "set": "echo $value > knob", "value": "1"}) == []
    assert os.listdir(tmp_path) == []
