import pytest
from pydantic import AliasChoices, Field, ValidationError

from bench.discovery import all_finders
from bench.knobs import knob_named
from bench.plugin import Arguments
from bench.scenario.tree import Keys, Text
from bench.scenario.variables import Variables


def parsed(knob, given):
    return knob_named(knob).arguments.model_validate(given)


@pytest.mark.parametrize(
    ("knob", "given"),
    [
        ("file", {"path": "/Some/File", "value": "On"}),
        ("command", {"get": "Show", "set": "Set $value", "value": "V", "drops-link": "yes"}),
        ("irq_affinity", {"interfaces": "Eth0", "cpu": "1"}),
        ("kernel_cmdline", {"add": "A=B", "remove": "C"}),
        ("kernel_cmdline", {"append": "A=B"}),
        ("module", {"name": "null_blk", "params": {"A": "B"}}),
        ("mtu", {"interface": "Eth0", "mtu": "9000"}),
        ("nic_rings", {"interfaces": "Eth0"} | {"RX": "512"}),
        ("rps", {"interface": "Eth0", "cpus": "none"}),
        ("service", {"name": "NetworkManager", "state": "stopped"}),
        ("vm_disk", {"vm": "101", "disk": "scsi1", "aio": "native"}),
    ],
)
def test_keys_may_be_in_any_letter_case(knob, given):
    assert parsed(knob, {key.upper(): value for key, value in given.items()}) == parsed(knob, given)


def test_names_on_the_host_keep_their_case():
    assert parsed("file", {"/Some/File": "1"}).path == "/Some/File"
    assert parsed("mtu", {"enP1-a": "9000"}).interface == ("enP1-a",)
    assert list(parsed("sysctl", {"net.ipv4.conf.enP1.rp_filter": "0"}).root) == ["net.ipv4.conf.enP1.rp_filter"]
    assert parsed("kernel_cmdline", {"Some.Thing": "1"}).add == ("Some.Thing=1",)
    assert parsed("aix_device", {"Device": "ent1", "Some_Name": "1"}).attributes == {"Some_Name": "1"}


def test_one_argument_in_two_spellings_is_refused():
    with pytest.raises(ValidationError, match="'path' is given twice"):
        parsed("file", {"path": "/a", "Path": "/b", "value": "1"})


class PluginArguments(Arguments):
    link_path: str = ""
    MTU: str = ""
    n: str = ""
    N: str = ""
    source: str = Field("", alias="Copy-From")
    either_way: str = Field("", validation_alias=AliasChoices("Either-Way", "or"))


@pytest.mark.parametrize(
    ("key", "field"),
    [
        ("Link-Path", "link_path"),
        ("MTU", "MTU"),
        ("mtu", "MTU"),
        ("n", "n"),
        ("N", "N"),
        ("Copy-From", "source"),
        ("copy_from", "source"),
        ("Either-Way", "either_way"),
    ],
)
def test_a_plugin_keeps_its_aliases_and_capitals(key, field):
    assert PluginArguments.model_validate({key: "x"}).model_dump(exclude_defaults=True) == {field: "x"}


def test_a_finder_takes_the_same_spellings():
    arguments = all_finders()["cpus"].arguments.model_validate({"Roles": {"My-Role": {"As-List": "true"}}})
    assert arguments.roles["My-Role"].as_list


def test_a_var_is_data_in_shell_text_however_its_key_is_spelt():
    node = Keys([(Text("Set-Command"), Text("echo $v"))], 1)
    assert Variables({}, {"v": "a; b"}).fill(node, ["set_command"])["Set-Command"].startswith("bench_v='a; b'; ")
