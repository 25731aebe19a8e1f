import random
import re
import string

import pandas as pd
import pytest

from bench.model.records import RunRecord
from bench.report.redact import Redactor


def redactor(private=(), scenario="", **variables):
    environment = {"guest": {"private": list(private)}}
    return Redactor([RunRecord("run", "done", [], scenario_text=scenario, vars=variables, environment=environment)])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("iperf3 -c 192.0.2.7 -B 192.0.2.8, then 192.0.2.7.", "iperf3 -c address-1 -B address-2, then address-1."),
        ("traddr=2001:db8::7,trsvcid=4420", "traddr=address-1,trsvcid=4420"),
        ("[fe80::1%eth0]:5201", "[address-1%eth0]:5201"),
        ("addr:2001:db8::7: refused", "addr:address-1: refused"),
        ("virtio=BC:24:11:0A:0B:0C,bridge=vmbr0", "virtio=address-1,bridge=vmbr0"),
        ("ethtool -C enxbc24110a0b0c", "ethtool -C id-1"),
        ("nqn.2014-08.com.example:array7 is held", "id-1 is held"),
        ("--filename=/dev/disk/by-id/nvme-Disk_S4EWNX0N1 --rw=read", "--filename=/dev/disk/by-id/id-1 --rw=read"),
        ("size=16G,serial=AB12,iothread=1", "size=16G,serial=id-1,iothread=1"),
        ("ssh alice@build7 failed", "ssh user-1@host-1 failed"),
        ("ssh://alice@build7:22", "ssh://user-1@host-1:22"),
        ("/home/alice/scratch", "/home/user-1/scratch"),
        ("mounted from nas.corp.example.com.", "mounted from host-1."),
    ],
)
def test_what_looks_private_goes_without_being_listed(text, shown):
    assert redactor().text(text) == shown


@pytest.mark.parametrize(
    "text",
    ["6.8.12-4-pve", "0000:2d:00.0", "12:30:45", "net.core.busy_read", "example.local.yaml", "std::vector", "4:7"],
)
def test_versions_slots_times_and_settings_stay(text):
    assert redactor().text(text) == text


def test_a_name_goes_in_any_case_and_in_its_short_form():
    hide = redactor(["db7.site.zz", "S4EW12345"])
    assert hide.text("pin-DB7 on db7.site.zz, disk_S4EW12345_1, db70") == "pin-host-2 on host-1, disk_id-1_1, db70"


def test_destinations_are_found_in_the_scenario_and_its_vars():
    scenario = "hosts:\n  guest: {ssh: $login}\n  pve:\n    ssh: 'bastion9'\nworkloads:\n  w: {server: guest}\n"
    hide = redactor(scenario=scenario, login="root@vault3", chap_secret="Hunter2")
    shown = hide.text(f"{scenario} vault3 Hunter2")
    assert not any(word in shown for word in ("vault3", "bastion9", "Hunter2"))
    assert "server: guest" in shown


def test_a_host_named_like_one_of_benchs_words_leaves_the_data_readable():
    frame = pd.DataFrame({"status": ["ok"], "direction": ["read"], "host": ["read"], "state": ["tuned"], "value": 1.0})
    assert redactor(["ok", "read", "tuned"]).clean(frame).iloc[0].tolist() == ["ok", "read", "host-2", "tuned", 1.0]


def test_different_names_stay_different():
    chance = random.Random(6)
    names = {"".join(chance.choices(string.ascii_lowercase, k=chance.randint(5, 12))) for _ in range(200)}
    hide = redactor(sorted(names))
    shown = {hide.text(name) for name in names}
    assert len(shown) == len(names)
    assert not shown & names


@pytest.mark.parametrize(
    "value", ["4k", "1.5GiB", "0-3,8", "90s", "io_uring", "zipf:1.2", "[none] kyber", "/dev/nvme0n1"]
)
def test_a_plainly_harmless_value_stays(value):
    assert redactor(x=value).value(value, "x", "") == value


@pytest.mark.parametrize(
    "value", ["fast", "node12", "10.1.2.3", "2001:db8::1", "00:11:22:33:44:55", "/1/2", "a.b", "鯨"]
)
def test_any_other_value_goes(value):
    assert re.fullmatch(r"[a-z]+-1", redactor(x=value).value(value, "x", ""))


def test_a_common_word_as_a_value_leaves_the_names_alone():
    assert redactor(mode="fast").text("fast path") == "fast path"
    assert redactor(password="fast").text("fast path") == "value-1 path"
