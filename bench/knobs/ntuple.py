"""ntuple rules. A rule is known by its flow: the NIC numbers it, and the rules of other flows are never touched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from shlex import join, quote
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from bench.hosts import Completed, Host
from bench.knobs import PLAIN_WORDS, Change, Knob, Persistence, Reading, Setting
from bench.knobs.nic_offload import NicOffload, OffloadArguments
from bench.model.arguments import Arguments, Interfaces
from bench.model.errors import BenchError
from bench.system.flows import TcpFlow, parse_sockets, plain_address
from bench.system.nic_queues import carrying_ports, has_ntuple, read_masks, read_rules
from bench.system.nics import NET
from bench.system.programs import require_program

_NO_RULE = "no rule"
# The numbers of the rules for exactly one flow. In a mask a set bit is ignored, though some drivers invert it.
_RULES_FOR = """function end() { if (same == 5 && !more) print id; same = more = 0 }
$1 == "Filter:" { end(); id = $2 }
/Rule Type: TCP over/ { same++ }
/ mask: / {
  value = $(NF - 2) ""; exact = $NF ~ /^(0x0|0[.]0[.]0[.]0|::|0xffff|255.255.255.255)$/
  if (/Src IP/) same += exact && value == flow[1]; else if (/Src port/) same += exact && value == flow[2]
  else if (/Dest IP/) same += exact && value == flow[3]; else if (/Dest port/) same += exact && value == flow[4]
  else if ($NF !~ /^(0xf+|FF(:FF)*)$/) more = 1
}
BEGIN { split(words, flow, " ") }
END { end() }"""

Address = Annotated[str, BeforeValidator(lambda text: plain_address(str(text)))]


class NtupleArguments(Arguments):
    interface: Interfaces
    src_ip: Address = Field(description="The peer's address.")
    src_port: int = Field(ge=1, le=65535, description="The peer's port.")
    dst_ip: Address = Field(description="This host's address.")
    dst_port: int = Field(ge=1, le=65535, description="This host's port.")
    queue: int = Field(ge=0, description="The receive queue, counted from 0.")
    spellings: ClassVar = {"action": "queue"}

    @model_validator(mode="after")
    def _one_family(self) -> Self:
        if (":" in self.src_ip) != (":" in self.dst_ip):
            raise ValueError("One address is IPv4 and the other IPv6. Give two of a kind.")
        return self


def rule_changes(host: Host, port: str, queues: Mapping[TcpFlow, int], *, open_now: bool = False) -> list[Change]:
    """Turn the feature on, and send each incoming flow to its queue. A flow that is `open_now` has to stay so."""
    changes = NicOffload().find(host, OffloadArguments.model_validate({"interface": port, "ntuple": "on"}))
    for flow, queue in queues.items():
        where = {"port": port, "flow": " ".join(map(str, flow))} | ({"open": "yes"} if open_now else {})
        changes.append(Change(Setting(Ntuple.name, f"{port} ntuple {flow}", where, transient=True), f"queue {queue}"))
    return changes


class Ntuple(Knob[NtupleArguments]):
    """Steer one incoming TCP flow to a receive queue, with a rule of `ethtool -N`.

    It turns the `ntuple` feature on where it is off. The rule takes a free place, and is the only one removed
    afterwards. If exactly this flow has a rule already, that rule is pointed at the queue and then pointed back.
    Broadcom's bnxt takes rules from Linux 6.8 on. It cannot change one, so there a rule is deleted and added again.
    """

    name = "ntuple"
    arguments = NtupleArguments
    example = "{interface: $nic, src-ip: $peer, src-port: 4420, dst-ip: $own, dst-port: 40000, queue: 3}"
    stored_forms: ClassVar = {"flow": PLAIN_WORDS}

    def find(self, host: Host, arguments: NtupleArguments) -> list[Change]:
        require_program(host, "ethtool")
        flow = TcpFlow(arguments.src_ip, arguments.src_port, arguments.dst_ip, arguments.dst_port)
        changes = []
        for port in carrying_ports(host, *arguments.interface):
            if not has_ntuple(host, port):
                raise BenchError(f"{port} has no ntuple steering. Skip this step.")
            if 0 < (count := len(read_masks(host, port).rps)) <= arguments.queue:
                raise BenchError(f"{port} has no receive queue {arguments.queue}. Choose one below {count}.")
            if any(rule.is_exactly(flow) and rule.queue is None for rule in read_rules(host, port)):
                raise BenchError(f"{port} has a rule that drops or diverts {flow}. Remove it, or skip this step.")
            changes += rule_changes(host, port, {flow: arguments.queue})
        return changes

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        rules = {port: read_rules(host, port) for port in {setting.where["port"] for setting in settings}}
        # A controller that resets comes back on other ports, and the rules then steer nothing.
        watched = any("open" in setting.where for setting in settings)
        flows = {each.incoming for each in parse_sockets(host.run("ss -tnH").stdout)} if watched else set()
        readings = {}
        for setting in settings:
            own = [rule for rule in rules[setting.where["port"]] if rule.is_exactly(_flow(setting))]
            ended = "its flow has ended" if "open" in setting.where and _flow(setting) not in flows else ""
            readings[setting] = Reading(f"queue {own[0].queue}", problem=ended) if own else Reading(_NO_RULE)
        return readings

    def write_command(self, setting: Setting, value: str) -> str:
        port, flow = quote(setting.where["port"]), _flow(setting)
        found = f"set -- $(ethtool -n {port} | awk -v words={quote(setting.where['flow'])} {quote(_RULES_FOR)})"
        if value == _NO_RULE:
            return f'{found}\n[ $# = 0 ] || ethtool -N {port} delete "$1"'
        names = ("src-ip", "src-port", "dst-ip", "dst-port")
        words = [word for name, part in zip(names, flow, strict=True) for word in (name, str(part))]
        # A place that is named is overwritten, so only the flow's own is.
        rule = join(["flow-type", f"tcp{flow.version}", *words, "action", _plain(value).removeprefix("queue ")])
        add, uevent = f"ethtool -N {port} {rule}", quote(f"{NET}/{setting.where['port']}/device/uevent")
        return (
            f"{found}\nif [ $# = 0 ]; then {add}\n"
            f'elif grep -qsx DRIVER=bnxt_en {uevent}; then ethtool -N {port} delete "$1" && {add}\n'
            f'else {add} loc "$1"; fi'
        )

    def excuse(self, setting: Setting, failure: Completed) -> str | None:
        return "the driver takes no such rule" if "Operation not supported" in failure.stderr else None

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return _plain(wanted) == _plain(found)

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(
            caveat="The flow rules of {steps} hold the TCP ports that were measured. A connection that is made anew, "
            "as those to storage are at each boot, gets other ports: those rules then steer nothing."
        )


def _plain(value: str) -> str:
    """Release 0.1.0 stored a reading's problem as part of its value."""
    return value.removesuffix(", for a flow that has ended")


def _flow(setting: Setting) -> TcpFlow:
    source, source_port, destination, destination_port = setting.where["flow"].split()
    return TcpFlow(source, int(source_port), destination, int(destination_port))
