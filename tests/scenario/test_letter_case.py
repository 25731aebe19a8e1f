import pytest

from bench.model.errors import BenchError
from tests.scenario.loading import load


def arguments(item):
    scenario = load(f"name: s\nworkloads: {{w: {{tool: fio}}}}\nsteps:\n  - name: a\n    apply:\n      - {item}\n")
    return scenario.steps[0].items[0].arguments


@pytest.mark.parametrize(
    ("typed", "proper"),
    [
        ("File: {Path: /A/b, VALUE: On}", "file: {path: /A/b, value: On}"),
        ("irq_affinity: {Interface: enP1, CPUs: auto}", "irq_affinity: {interface: enP1, cpus: auto}"),
        ("mtu: {Interfaces: enP1, MTU: 9000}", "mtu: {interface: enP1, value: 9000}"),
        ("nic_rings: {Interfaces: enP1, rx: 512}", "nic_rings: {interface: enP1, rx: 512}"),
        (
            "command: {Get: a, SET: b $value, Value: 1, Drops_Link: on}",
            "command: {get: a, set: b $value, value: 1, drops_link: on}",
        ),
        ("module: {Name: Ab}", "module: {name: Ab}"),
    ],
)
def test_a_knob_s_arguments_may_be_in_any_letter_case(typed, proper):
    assert arguments(typed) == arguments(proper)


def test_keys_that_are_data_keep_their_letter_case():
    assert list(arguments("sysctl: {net.ipv4.conf.enP1.rp_filter: 0}").root) == ["net.ipv4.conf.enP1.rp_filter"]
    assert list(arguments("service: {NetworkManager: stopped}").root) == ["NetworkManager"]
    assert arguments("file: {/sys/A: 1}").path == "/sys/A"
    assert arguments("mtu: {enP1: 9000}").interface == ("enP1",)
    assert arguments("module: {Name: m, Parameters: {IntMode: 1}}").parameters == {"IntMode": "1"}
    assert arguments("aix_device: {Device: ent0, Rx_Size: 1}").attributes == {"Rx_Size": "1"}


def test_one_argument_in_two_letter_cases_is_refused_with_its_line():
    with pytest.raises(BenchError, match=r"s.yaml:6: 'Path' is given twice"):
        arguments("file: {path: /a, Path: /b, value: 1}")
