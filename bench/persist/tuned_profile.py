"""A host's settings as a profile of the tuned daemon. What a profile cannot hold goes into the usual files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.knobs import TunedOption
from bench.model.errors import BenchError
from bench.persist.scripts import HOME, Addition, apply_parts, host_files, one_line, put_back, script, verify_parts
from bench.persist.settings import HostTuning, PersistentSetting
from bench.system.tuned import ACTIVE, CHOICE, IS_RUNNING, MAIN_CONF, NAME, NOT_RUNNING, names_in

PROFILE = "bench-tuning"
# tuned gives a meaning to `${`, ` #`, quotes, globs, `|` and a leading `<` or `>`. Other text goes into the script.
_PLAIN = re.compile(r"[\w/-]([\w .,:/+@-]*\w)?", re.ASCII)
# Where profiles go depends on the packaging and on tuned-main.conf, so tuned is asked whether it sees this one.
_COPY = f"""for folder in "$(sed -n 's/^ *profile_dirs *=//p' {MAIN_CONF} | tr ';' , | sed 's/.*,//' | xargs)" \\
  /etc/tuned/profiles /etc/tuned; do
  [ -d "$folder" ] && mkdir "$folder/{PROFILE}" || continue
  echo "$folder/{PROFILE}" > {HOME}/profile-folder
  cp tuned.conf script.sh "$folder/{PROFILE}" && chmod 755 "$folder/{PROFILE}/script.sh" &&
    tuned-adm profile_info {PROFILE} >/dev/null 2>&1 && break
  rm -r "$folder/{PROFILE}" {HOME}/profile-folder
done"""
_INSTALL = f"""say 'tuned profile {PROFILE}'
({CHOICE}) > {HOME}/profile-before
{_COPY}
if tuned-adm profile {PROFILE}; then
  say "It takes the place of: $(cat {HOME}/profile-before)"
  tuned-adm verify --ignore-missing >/dev/null ||
    echo 'warning: tuned-adm verify fails. The last lines of /var/log/tuned/tuned.log say for which settings.' >&2
else failed; fi"""
# A profile that someone has chosen since is left active.
_REMOVE = f"""say 'tuned profile {PROFILE}'
if tr ' ' '\\n' < {ACTIVE} | grep -qx {PROFILE}; then
  {IS_RUNNING} || refuse "tuned must run to take its profile back. First run: systemctl start tuned"
  before=$(cat {HOME}/profile-before)
  case $before in
    auto | 'auto ('*) tuned-adm auto_profile ;;
    off) tuned-adm off ;;
    *) tuned-adm profile $before ;;
  esac || refuse "tuned did not go back to $before. Choose a profile with tuned-adm, and run this again."
fi
if folder=$(cat {HOME}/profile-folder 2>/dev/null) && [ -d "$folder" ]; then
  rm -f "$folder/tuned.conf" "$folder/script.sh" && rmdir "$folder" || failed
fi"""


@dataclass(frozen=True)
class Profile:
    includes: Sequence[str]
    held: Sequence[PersistentSetting]
    rest: HostTuning

    @classmethod
    def of(cls, tuning: HostTuning, found: str) -> Profile:
        """`found` is what the run recorded of the host's tuned."""
        own = [each for each in tuning.everything if each.persistence.is_tuned]
        stays_stopped = found.endswith(NOT_RUNNING) and not own
        includes = [] if stays_stopped else names_in(found.removesuffix(NOT_RUNNING))
        for option in (option for each in own for option in each.persistence.tuned):
            includes = option.value.split()
        if not all(re.fullmatch(NAME, name) for name in includes):
            raise BenchError(f"The run names {' '.join(includes)[:200]!r} as a tuned profile. Leave out --format.")
        if PROFILE in includes:
            raise BenchError(
                f"This run was measured on top of {PROFILE}, and a host holds one tuning. Take that away with "
                f"{HOME}/undo.sh, and run a scenario that has all the steps."
            )
        held = [it for it in tuning.at_boot if not (it in own or it.setting.restart or it.persistence.needs_unit)]
        rest = HostTuning(
            [each for each in tuning.at_boot if each not in own and each not in held],
            [each for each in tuning.once if each not in own],
            tuning.at_vm_start,
            [each for each in tuning.others if not each.persistence.is_tuned],
        )
        return cls(includes, held, rest)

    def files(self, origin: str) -> dict[str, str]:
        checks = [
            'command -v tuned-adm >/dev/null || refuse "tuned is not installed. Install it first."',
            f"{IS_RUNNING} && systemctl -q is-enabled tuned ||",
            '  refuse "tuned must run, also after a boot. First run: systemctl enable --now tuned"',
            f'! tuned-adm profile_info {PROFILE} >/dev/null 2>&1 || refuse "A profile {PROFILE} is in the way."',
            *(
                f'tuned-adm profile_info {name} >/dev/null || refuse "Install the tuned profile {name} first."'
                for name in self.includes
            ),
        ]
        # A setting that has no section keeps its other files, as a module does those of modprobe.
        plain = [each for each in self.held if not each.persistence.tuned]
        files = host_files(self.rest, origin, Addition(checks, [_INSTALL], [_REMOVE], plain))
        about = "tuned runs this after the sections of tuned.conf, so its values win over the system's sysctl files."
        conf = "\n".join(["# " + one_line(origin).replace("$", ""), *self._conf(), ""])
        return {**files, "tuned.conf": conf, "script.sh": script(origin, about, self._script())}

    def sentences(self) -> Iterator[str]:
        if self.includes:
            yield f"The profile {PROFILE} includes {' '.join(self.includes)}, on top of which the state was measured."
        else:
            yield f"The profile {PROFILE} includes no other, since the run recorded none in force in this state."
        if keys := [each.setting.key for each in self.held if not _options(each) and not each.check(each.new)]:
            yield f"Its script sets these, and `tuned-adm verify` does not check them: {', '.join(keys)}."
        if keys := [each.setting.key for each in self.rest.everything]:
            yield f"A profile cannot hold these, so install.sh provides for them beside it: {', '.join(keys)}."

    def _conf(self) -> Iterator[str]:
        yield "\n[main]\nsummary=Tuning measured with bench"
        if self.includes:
            yield f"include={','.join(self.includes)}"
        sections: dict[tuple[str, str], dict[str, list[str]]] = {}
        for option in (option for each in self.held for option in _options(each)):
            sections.setdefault((option.plugin, option.device), {}).setdefault(option.key, []).append(option.value)
        for (plugin, device), options in sections.items():
            # Under a plugin's own name, a key replaces that of an included profile.
            yield f"\n[{plugin}_{device}]\ntype={plugin}\ndevices={device}" if device else f"\n[{plugin}]"
            yield from (f"{key}={','.join(dict.fromkeys(values))}" for key, values in options.items())
        yield "\n[bench_script]\ntype=script\npriority=1000\nscript=script.sh"

    def _script(self) -> Iterator[str]:
        yield 'case "$1 $2" in\nstart*)'
        yield from apply_parts(self.held)
        yield ";;\n# At a shutdown tuned says only `stop`, and nothing needs to go back.\n'stop full_rollback')"
        yield from put_back(self.held, [])
        yield ";;\nverify*)"
        yield from verify_parts(self.held)
        yield ";;\nesac"


def _options(each: PersistentSetting) -> Sequence[TunedOption]:
    options = each.persistence.tuned
    words = [word for it in options for word in (it.plugin, it.key, it.value, it.device or it.plugin)]
    return options if all(map(_PLAIN.fullmatch, words)) else ()
