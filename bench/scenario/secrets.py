"""Where a scenario may use a secret var, and where it should."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from bench.model.secrets import MARK, is_named_like_a_password
from bench.scenario.document import Document
from bench.scenario.model import Scenario
from bench.scenario.reader import Reader
from bench.scenario.tree import Items, Keys, Node, Text
from bench.scenario.variables import Variables, names_in
from bench.workloads import all_tools


def check_secret_uses(reader: Reader, document: Document, variables: Variables) -> None:
    """Only a workload's own program gets a secret. A setting is journalled, and must be undone without one."""
    secret = {name for name, var in document.declared.items() if var.env}
    secret |= {name for name, value in variables.known.items() if secret & set(MARK.findall(str(value)))}
    shell = {option for tool in all_tools().values() for option in tool.shell_options} | {"before_trial"}
    for key, section in document.sections.items():
        for text in _closed_texts(section, (key,), shell) if secret and key != "vars" else ():
            for name in sorted(names_in(text) & secret):
                reader.problem(
                    text,
                    f"${name} is secret, so it can stand only in a workload's `run:` or `env_NAME:`, or in its "
                    "`before_trial:`. Anything else is stored, and a host must be restorable without it. "
                    "Let the host read it from a file of its own.",
                )


def _closed_texts(node: Node, path: tuple[str, ...], shell: Collection[str]) -> Iterator[Text]:
    """The keys and values in which no secret may stand."""
    is_option = (len(path) == 3 and path[0] == "workloads") or (len(path) == 4 and path[1] == "with")
    if is_option and (path[-1] in shell or path[-1].startswith("env_")):
        return
    if isinstance(node, Keys):
        for key, value in node.items():
            yield key
            yield from _closed_texts(value, (*path, key.lower()), shell)
    elif isinstance(node, Items):
        for item in node:
            yield from _closed_texts(item, path, shell)
    else:
        yield node


def open_passwords(scenario: Scenario) -> Iterator[str]:
    """A suggestion for each `env_*` that is named like a password and would be stored."""
    for spec in scenario.workloads:
        for options in (spec.options, *(step.options.get(spec.name, {}) for step in scenario.all_steps)):
            for option, value in options.items():
                name = option.removeprefix("env_").upper()
                if (
                    option.startswith("env_")
                    and is_named_like_a_password(name)
                    and value
                    and not MARK.search(str(value))
                ):
                    yield (
                        f"env_{name} of workload {spec.name} is named like a password, and its value is stored with "
                        f"the run. To keep it out, declare the var `{name.lower()}: {{secret: true, env: {name}}}` "
                        f"and write `env_{name}: ${name.lower()}`."
                    )
