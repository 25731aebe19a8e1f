"""Kernel modules."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from shlex import join, quote
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from bench.hosts import Host
from bench.knobs import PLAIN_WORDS, Change, ConfFile, Knob, Persistence, Reading, Setting
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.programs import require_program

LOADED, UNLOADED = "loaded", "unloaded"
# A value that was read is `loaded with a=1`, and one that a step asks for is `loaded a=1`. Writing the first never
# reloads the module, so an undo never unloads a driver that was there before.
_AS_READ = "loaded with"
_EVERY_PARAMETER = "*"
_WORD = r"[\w.,:/+@=-]+"
_LOAD_CONF = ConfFile("modules-load.conf", "/etc/modules-load.d/bench-tuning.conf")
_MODPROBE_CONF = ConfFile("modprobe.conf", "/etc/modprobe.d/bench-tuning.conf")
_Name = Annotated[str, Field(pattern=r"^\w[\w-]*$")]


class ModuleArguments(Arguments):
    name: _Name = Field(description="As modprobe takes it.")
    parameters: dict[_Name, Annotated[str, Field(pattern=f"^{_WORD}$")]] = Field(
        {}, description="`{force: 1}` or `force=1`."
    )
    state: Literal["loaded", "unloaded"] = Field("loaded", description="Or `unloaded`.")
    spellings: ClassVar = dict.fromkeys(("options", "params", "args"), "parameters")

    @classmethod
    def long_form(cls, given: object) -> object:
        if isinstance(given, str):
            name, _, parameters = given.strip().partition(" ")
            return {"name": name, "parameters": parameters}
        if isinstance(given, dict) and len(given) == 1 and "name" not in given:
            ((name, value),) = given.items()
            return {"name": name, "parameters" if isinstance(value, dict) or "=" in str(value) else "state": value}
        return given

    @field_validator("parameters", mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return _parameters(given.split()) if isinstance(given, str) else given

    @field_validator("state", mode="before")
    @classmethod
    def _synonyms(cls, given: object) -> object:
        return {"present": LOADED, "load": LOADED, "absent": UNLOADED, "unload": UNLOADED}.get(str(given), given)


class Module(Knob[ModuleArguments]):
    """Load a kernel module, or unload one.

    `module: tcp_bbr` and `module: null_blk submit_queues=4` are short forms. Afterwards bench unloads what it loaded,
    the module's dependencies included, and nothing else. It does not reload a module that it found loaded or built in:
    other parameters are then refused. Parameters are read back as far as /sys/module shows them. A module that is in
    use, or drives a device, is not unloaded.
    """

    name = "module"
    machine_wide = True
    gathers = True
    arguments = ModuleArguments
    example = "{name: cpuidle-haltpoll, parameters: {force: 1}}"
    stored_forms: ClassVar = {"parameters": PLAIN_WORDS}

    def find(self, host: Host, arguments: ModuleArguments) -> list[Change]:
        name = arguments.name.replace("-", "_")
        require_program(host, "modprobe", "kmod")
        known = host.run(["modprobe", "--show-depends", name], check=False)
        if not known.ok and not host.glob(f"/sys/module/{name}"):
            raise BenchError(f"There is no module {arguments.name}: {known.reason}. Check its name, or install it.")
        files = [it.replace("-", "_") for it in re.findall(r"^insmod \S*/([\w-]+)\.ko", known.stdout, re.MULTILINE)]
        if files and name not in files:
            name = files[-1]  # it was an alias
        built_in = {"built_in": "yes"} if known.stdout.startswith("builtin") else {}
        if arguments.state == UNLOADED:
            return [Change(self._setting(name, parameters=_EVERY_PARAMETER, **built_in), UNLOADED)]
        given = {key.replace("-", "_"): value for key, value in arguments.parameters.items()}
        wanted = " ".join([LOADED, *(f"{key}={value}" for key, value in given.items())])
        needed = [Change(self._setting(other), None) for other in dict.fromkeys(reversed(files)) if other != name]
        return [Change(self._setting(name, parameters=" ".join(given), **built_in), wanted), *needed]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        folders = {setting: f"/sys/module/{setting.where['name']}" for setting in settings}
        texts = host.read_all(*(f"{it}/{name}" for it in folders.values() for name in ("initstate", "parameters/*")))
        readings = {}
        for setting, folder in folders.items():
            asked = setting.where.get("parameters", "").split()
            shown = [
                f"{name}={value}"
                for path, value in texts.items()
                if (name := path.removeprefix(f"{folder}/parameters/")) != path
                if (name in asked or _EVERY_PARAMETER in asked) and re.fullmatch(_WORD, value)
            ]
            loaded = f"{folder}/initstate" in texts or "built_in" in setting.where
            readings[setting] = Reading(" ".join([_AS_READ if shown else LOADED, *shown]) if loaded else UNLOADED)
        return readings

    def write_command(self, setting: Setting, value: str) -> str:
        name = setting.where["name"]
        # Not `modprobe -r`, which also unloads unused dependencies that were there before.
        unload = f"if [ -e {quote(f'/sys/module/{name}/initstate')} ]; then rmmod {quote(name)}; fi"
        if value == UNLOADED:
            return unload
        load = join(["modprobe", name, *_parameter_words(value)])
        return load if value == LOADED or value.startswith(_AS_READ + " ") else f"{unload} && {load}"

    def permanent_command(self, setting: Setting, value: str) -> str:
        """It never reloads: modprobe.conf has given the module its parameters at boot."""
        parameters = _parameter_words(value)
        return self.write_command(setting, " ".join([_AS_READ, *parameters]) if parameters else value)

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        name, parameters = setting.where["name"], " ".join(_parameter_words(new))
        if new == UNLOADED:
            return Persistence({_MODPROBE_CONF: f"blacklist {name}"})
        options = {_MODPROBE_CONF: f"options {name} {parameters}"} if parameters else {}
        return Persistence({_LOAD_CONF: name, **options})

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        if UNLOADED in (wanted, found):
            return wanted == found
        one, other = (_parameters(_parameter_words(value)) for value in (wanted, found))
        return all(_plain(one[name]) == _plain(other[name]) for name in one.keys() & other.keys())

    def check(self, host: Host, arguments: ModuleArguments, run_seconds: float) -> list[Finding]:
        change = self.find(host, arguments)[0]
        name, found = change.setting.where["name"], self.read(host, [change.setting])[change.setting].configured
        if found == UNLOADED:
            return []
        built_in = "built_in" in change.setting.where
        if arguments.state == UNLOADED:
            users = (host.read(f"/sys/module/{name}/refcnt") or "0").strip()
            if built_in or users != "0" or host.glob(f"/sys/module/{name}/drivers/*/*/driver"):
                return [Finding(f"{name} is built in or in use, and cannot be unloaded. Skip this step.", blocks=True)]
            return []
        remedy = (
            f"It is built into the kernel: use `kernel_cmdline` with {name}.PARAMETER=VALUE."
            if built_in
            else f"Unload it before the run, or use `file` on /sys/module/{name}/parameters."
        )
        if not self.same(change.setting, change.value or "", found):
            return [Finding(f"{name} is already {found}. {remedy}", blocks=True)]
        if len(_parameter_words(found)) < len(arguments.parameters):
            return [Finding(f"{name} is already loaded, with parameters that cannot be read. {remedy}", blocks=True)]
        return []

    def _setting(self, name: str, **more: str) -> Setting:
        return Setting(self.name, f"module {name}", {"name": name, **more})


def _parameter_words(value: str) -> list[str]:
    """The `name=value` words in a value of this knob."""
    return [word for word in value.split() if "=" in word]


def _parameters(words: Sequence[str]) -> dict[str, str]:
    return {name: value or "1" for name, _, value in (word.partition("=") for word in words)}


def _plain(value: str) -> str:
    return {"y": "1", "on": "1", "true": "1", "n": "0", "off": "0", "false": "0"}.get(value.lower(), value)
