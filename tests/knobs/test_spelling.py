import pytest
from pydantic import ValidationError

from bench.knobs import knob_named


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
