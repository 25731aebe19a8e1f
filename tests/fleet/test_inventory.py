import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.fleet import members
from bench.fleet.inventory import Inventory, read_inventory
from bench.fleet.patterns import limited
from bench.hosts.ssh import ssh_words
from bench.model.errors import BenchError
from bench.scenario.build import build_scenario
from bench.scenario.document import parse_document
from bench.scenario.given import GivenVars, gather_vars

SCENARIO = """name: s
vars: {node: null, disk: sda, sizes: [4k], password: {secret: true, env: PASSWORD}}
hosts: {node: {ssh: $node}}
workloads: {w: {tool: command, host: node, run: 'true'}}
"""
INI = """solo ansible_connection=local
[web]
w[1:3] ansible_user=deploy
w4:2222 disk=nvme0n1 sizes="['4k','8k']" ansible_become=true password=sesame-open
[db]
d1 ansible_host=198.18.0.9 ansible_ssh_private_key_file="/keys/my key" ansible_ssh_common_args='-J jump'
w1
[spare]
[production:children]
db
web
[all:vars]
ansible_password=hunter2
unused="{{ lookup('env', 'HOME') }}"
"""
PATTERNS = ["web", "web:&db", "production:!w*", "!db", "d1,solo", "web[1:2]", "production[-1]", "~w[23]", "*1:spare"]
ANSIBLES_CHOICE = """import json, sys
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader()
inventory = InventoryManager(DataLoader(), sys.argv[1])
print(json.dumps([sorted(host.name for host in inventory.get_hosts(each)) for each in sys.argv[2:]]))
"""


@pytest.fixture(scope="module")
def ini(tmp_path_factory):
    path = tmp_path_factory.mktemp("inventory") / "hosts.ini"
    path.write_text(INI)
    return path, read_inventory(str(path))


def members_of(inventory, **typed):
    return {it.name: it for it in members.members_of(inventory, inventory.hosts, document(), "node", typed)}


def document(text=SCENARIO):
    return parse_document(text, "s.yaml")


def test_ansible_s_vars_make_the_login_and_fill_the_scenario_s(ini):
    found = members_of(ini[1])
    assert {name: each.vars["node"] for name, each in found.items()} == {
        "solo": "local",
        **{name: f"-l deploy {name}" for name in ("w1", "w2", "w3")},
        "w4": "--sudo -p 2222 w4",
        "d1": "-J jump -i '/keys/my key' 198.18.0.9",
    }
    assert found["w4"].vars == {"node": "--sudo -p 2222 w4", "disk": "nvme0n1", "sizes": ["4k", "8k"]}
    host = build_scenario(document(), gather_vars(document(), GivenVars(earlier=found["w4"].vars))).hosts["node"]
    assert (host.ssh, host.sudo) == ("-p 2222 w4", True)
    assert members_of(ini[1], disk="sdb")["w4"].vars["disk"] == "sdb"


def test_no_password_is_kept(ini, monkeypatch):
    found = members_of(ini[1])
    assert "hunter2" not in repr(found) and "sesame" not in repr(found)
    assert members.secrets_of(ini[1], found["w4"], document()) == {"PASSWORD": "sesame-open"}
    monkeypatch.setenv("PASSWORD", "for all")
    assert not members_of(Inventory({"h": {"password": {"__ansible_vault": "x"}}}, {}))["h"].secrets


def test_bare_names_beside_group_vars_get_those_vars():
    Path("group_vars").mkdir()
    Path("group_vars/all.yml").write_text("ansible_user: deploy\n")
    Path("hosts").write_text("# owner: ops@example.com\nweb1\n")
    assert members_of(read_inventory("hosts"))["web1"].vars["node"] == "-l deploy web1"


def test_patterns_choose_what_ansible_chooses(ini):
    command = [sys.executable, "-c", ANSIBLES_CHOICE, ini[0], *PATTERNS]
    theirs = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    assert [sorted(limited(ini[1], each)) for each in PATTERNS] == json.loads(theirs)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("all:!prodution", "Did you mean 'production'"),
        ("spare", "leaves no host"),
        ("", "leaves no host"),
        ("~(", "regular"),
    ],
)
def test_a_pattern_that_misses_is_refused(ini, pattern, text):
    with pytest.raises(BenchError, match=text):
        limited(ini[1], pattern)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plain_list_and_saved_json_need_no_ansible(encoding, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    lines = ["# ours", "", "a", " root@b  # spare", "-p 22 -o Ciphers=x,y c", "d:2222", "e,", "a", "fe80::1"]
    Path("list").write_bytes("\r\n".join(lines).encode(encoding))
    logins = [each.vars["node"] for each in members_of(read_inventory("list")).values()]
    assert logins == ["a", "root@b", "-p 22 -o Ciphers=x,y c", "-p 2222 d", "e", "fe80::1"]
    saved = {"_meta": {"hostvars": {"a": {"disk": "x"}}}, "all": {"children": ["g"]}, "g": {"hosts": ["a", "b"]}}
    Path("saved").write_bytes(json.dumps(saved).encode(encoding))
    assert read_inventory("saved").hosts == {"a": {"disk": "x"}, "b": {}}
    assert list(read_inventory("a,b").hosts) == ["a", "b"]
    Path("hosts.ini").write_text(INI)
    with pytest.raises(BenchError, match="pip install ansible-core"):
        read_inventory("hosts.ini")


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (None, "does not exist"),
        ("# none yet\n", "has no hosts"),
        ("[web]\nw1 ansible_password='hunter2\n", "says why"),
        ("web1,root,22\nweb2,root,22\n", "looks like a table"),
        ('{"_meta": {"hostvars": ', "Save that again"),
        ('{"_meta": ' + "[" * 100_000, "Save that again"),
        ('{"_meta": {}, "g": {"hosts": ["a"], "vars": {"ansible_port": 2}}}', "without --export"),
        ("\n".join(f"h{number}" for number in range(10_001)), "limit of 10,000"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_inventory_is_refused(content, text):
    if content:
        Path("hosts").write_text(content)
    with pytest.raises(BenchError, match=text) as caught:
        read_inventory("hosts")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("own", "text"),
    [
        ({"ansible_host": "{{ inventory_hostname }}.example"}, "ansible_host is a template"),
        ({"disk": "{% if x %}a{% endif %}"}, "disk is a template"),
        ({"password": {"__ansible_vault": "x"}}, "Vault"),
        ({"ansible_connection": "community.docker.docker"}, "only over SSH"),
        ({"ansible_become": True, "ansible_become_user": "postgres"}, "only becomes root"),
        ({"ansible_host": "-oProxyCommand=x"}, "cannot be its address"),
        ({"ansible_host": "a;reboot"}, "not an SSH destination"),
        ({"ansible_host": "a;reboot", "ansible_ssh_common_args": "reboot"}, "not an SSH destination"),
    ],
)
def test_a_host_that_cannot_be_logged_in_to_as_ansible_would_is_refused(own, text):
    with pytest.raises(BenchError, match=f"bad: .*{text}"):
        members_of(Inventory({"good": {}, "bad": own}, {}))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.dictionaries(st.sampled_from(["ansible_host", "ansible_user", "ansible_port"]), st.text("a-' ;$=@", min_size=1))
)
def test_a_var_stays_one_word_of_the_login(own):
    try:
        login = members_of(Inventory({"h": own}, {}))["h"].vars["node"]
    except BenchError:
        return
    options = [
        word
        for it, name in (("-p", "port"), ("-l", "user"))
        if f"ansible_{name}" in own
        for word in (it, own[f"ansible_{name}"])
    ]
    assert ssh_words(login) == [*options, "--", own.get("ansible_host", "h")], shlex.split(login)


def test_the_var_for_the_hosts():
    two = document(SCENARIO.replace("{node: {ssh: $node}}", "{node: {ssh: $node}, peer: $disk}"))
    assert (members.host_var(document(), None), members.host_var(two, "disk")) == ("node", "disk")
    for scenario, chosen, text in (
        (two, None, "with --as"),
        (two, "sizes", "no `ssh:`"),
        (document("name: x"), None, "Add"),
    ):
        with pytest.raises(BenchError, match=text):
            members.host_var(scenario, chosen)
    with pytest.raises(BenchError, match="The inventory gives node"):
        members.typed_vars(document(), GivenVars(assignments=["node=x"]), "node")
