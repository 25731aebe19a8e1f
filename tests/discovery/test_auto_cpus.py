import random

import pytest
from pydantic import ValidationError

from bench.discovery.cpus import CpusArguments, choose_cpus, find_cpus
from bench.discovery.placement import Role, place
from bench.hosts import LocalHost
from bench.model.cpusets import parse_cpu_list
from bench.model.errors import BenchError
from bench.system.topology import Topology
from tests.support.trees import Tree, ryzen_9900x

STREAM = {"tool": "one", "irqs": "rest"}
VM = {"irq": "one", "iothread": "one", "vcpus": "4"}
CASES = {"tool": "one", "same": {"same_core": "tool"}, "near": {"same_l3": "tool"}, "far": {"other_l3": "tool"}}


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "tree")


def find(tree, roles, known=None, **arguments):
    return find_cpus(tree.files, "box", CpusArguments(roles=roles, **arguments), known or {})


def test_on_the_9900x_it_makes_the_studys_own_choice(tmp_path):
    found = find(ryzen_9900x(tmp_path / "t"), STREAM, interface="enp1s0f0np0")
    assert found.values == {"tool": "6", "irqs": "7-11"}
    assert found.why == {"tool": "a core of its own in L3 group 6-11", "irqs": "the other cores of L3 group 6-11"}
    assert not found.findings


def test_on_the_5950x_all_six_share_a_chiplet(tree):
    assert find(tree.processor(16, per_l3=8, threads=2), VM).values == {"irq": "8", "iothread": "9", "vcpus": "10-13"}


def test_where_they_do_not_fit_the_first_three_share_a_group_and_the_rest_stay_on_the_nics_node(tree):
    tree.processor(12, per_l3=3, threads=2, per_node=6).nic(node=1)
    found = find(tree, {**VM, "irq": {"as_list": "true"}}, interface="fast0")
    assert found.values == {"irq": ["6"], "iothread": "7", "vcpus": "8-11"}
    assert "9-11 nearby" in found.why["vcpus"]


def test_without_an_interface_the_fastest_nic_decides(tree):
    tree.processor(8, per_l3=4, per_node=4).nic("slow0", address="0000:02:00.0", node=1, speed=1000)
    tree.nic(node=0)
    assert find(tree, STREAM).values == {"tool": "1", "irqs": "0,2-3"}


def test_it_works_around_cpus_that_are_given_avoided_or_not_allowed(tree):
    tree.processor(16, per_l3=8, threads=2).write("proc/self", status="Cpus_allowed_list:\t0-3,5-15")
    found = find(tree, {**VM, "vcpus": "2"}, {"iothread": "17", "irq": "auto"}, avoid="2")
    assert found.values == {"irq": "3", "vcpus": "5-6"}


def test_a_given_cpu_that_the_host_lacks_blocks_the_run(tree):
    tree.processor(4, per_l3=4)
    (finding,) = find(tree, STREAM, {"irqs": "7-11"}).findings
    assert finding.blocks and "irqs names CPUs 7-11, and it has only CPUs 0-3" in finding.text
    with pytest.raises(BenchError, match="tool: 'six' is not a CPU list"):
        find(tree, STREAM, {"tool": "six"})


@pytest.mark.parametrize(
    ("cores", "per_l3", "values", "unavailable"),
    [
        (12, 6, {"tool": "6", "same": "6", "near": "7", "far": "1"}, {}),
        (2, 2, {"tool": "1", "same": "1", "near": "0"}, {"far": "only one L3 group"}),
        (2, 1, {"tool": "1", "same": "1", "far": "0"}, {"near": "no free core"}),
        (2, None, {"tool": "1", "same": "1"}, {"near": "does not show", "far": "does not show"}),
    ],
)
def test_a_case_that_the_machine_cannot_have_is_unavailable(tree, cores, per_l3, values, unavailable):
    found = find(tree.processor(cores, per_l3=per_l3), CASES)
    assert found.values == values
    assert found.unavailable.keys() == unavailable.keys()
    assert all(reason in found.unavailable[name] for name, reason in unavailable.items())


def test_one_cpu_is_shared_with_a_warning_but_is_never_another_core(tree):
    found = find(tree.processor(1, per_l3=1), {"a": "one", "b": "one", "c": {"distinct": "yes"}, "d": "rest"})
    assert found.values == {"a": "0", "b": "0"}
    assert "b (CPU 0) shares a CPU with a: the host has only 1 core" in found.findings[0].text
    assert set(found.unavailable) == {"c", "d"}


def test_smt_siblings_come_before_sharing_a_cpu(tree):
    found = find(tree.processor(2, per_l3=2, threads=2), {**VM, "vcpus": "1"})
    assert found.values == {"irq": "1", "iothread": "0", "vcpus": "2"}
    assert "shares a physical core with iothread" in found.findings[0].text


@pytest.mark.parametrize(
    "roles", [{}, {"a": "many"}, {"a": "0"}, {"a": {"same_l3": "b"}, "b": "one"}, {"a": {"count": "2", "rest": "1"}}]
)
def test_senseless_roles_are_refused(roles):
    with pytest.raises(ValidationError):
        CpusArguments(roles=roles)


def test_on_this_machine_each_role_gets_one_cpu():
    values = choose_cpus(LocalHost(), ["client", "server"], None).values
    assert [len(parse_cpu_list(text)) for text in values.values()] == [1, 1]


def test_on_any_machine_roles_get_allowed_cpus_and_share_a_core_only_with_a_warning():
    chance = random.Random(7)
    for _ in range(300):
        cores, threads, per_l3 = chance.randint(1, 12), chance.randint(1, 2), chance.randint(1, 6)
        cpus = range(cores * threads)
        topology = Topology(
            cpus=tuple(cpus),
            cores=tuple(tuple(cpus[core::cores]) for core in range(cores)),
            l3_groups=tuple(
                tuple(cpu for cpu in cpus if cpu % cores // per_l3 == group) for group in range(-(-cores // per_l3))
            ),
            forbidden=frozenset(chance.sample(cpus, chance.randrange(len(cpus)))),
        )
        roles = [Role(f"r{index}", chance.randint(1, 3)) for index in range(chance.randint(1, 4))]
        placement = place(topology, roles, near=chance.sample(cpus, chance.randrange(len(cpus))))
        chosen = [cpu for role in roles for cpu in placement.cpus[role.name]]
        fits = sum(role.count for role in roles) <= len({topology.core_of(cpu) for cpu in topology.allowed})
        assert set(chosen) <= set(topology.allowed)
        assert bool(placement.warnings) != fits
        assert not fits or len(set(map(topology.core_of, chosen))) == len(chosen)
