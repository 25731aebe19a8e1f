"""A job file's sections under a scenario's options. Each is judged as a workload in YAML is."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench.model.errors import BenchError, did_you_mean
from bench.system.storage import names_a_remote_disk
from bench.workloads.base import UNSET, InputSource
from bench.workloads.fio.job_file import FileSection, Line
from bench.workloads.fio.job_values import IDLE_WHEN_OFF, REPLACED, value_of
from bench.workloads.fio.sections import MAX_FILES, File, Section, SectionOptions
from bench.workloads.options import OptionProblem

MAX_TOGETHER = 64
_OF_THE_WORKLOAD = ("job_file", "section", "host")
_LEFT_OUT = {option for options in REPLACED.values() for option in options}
# A scenario's option would have no effect beside a job file's rival.
_RIVALS = ({"bs", "bsrange", "bssplit"}, {"direct", "buffered"}, {"rwmixread", "rwmixwrite"})
_COLON = re.compile(r"(?<!\\):")


@dataclass(frozen=True)
class JobFile:
    all_sections: Sequence[FileSection]
    given: Mapping[str, str]  # the scenario's options
    inputs: InputSource

    @property
    def stages(self) -> dict[str, list[FileSection]]:
        """The sections that run together, by what `section:` calls them."""
        numbers = sorted({section.stage for section in self.all_sections})
        groups = ([section for section in self.all_sections if section.stage == number] for number in numbers)
        return {"+".join(section.name for section in group): group for group in groups}

    def sections(self) -> list[Section]:
        """Of a job without problems."""
        keys = (f"-{number}" if number else "" for number in itertools.count())
        return [self._section(section, keys) for section in self._chosen()]

    def problems(self) -> Iterator[OptionProblem]:
        problems = list(self._misaddressed())
        try:
            for section in self._chosen():
                problems += self._problems_of(section)
        except BenchError as error:
            problems.append(OptionProblem("section" if "section" in self.given else "job_file", str(error)))
        yield from dict.fromkeys(problems)
        if not problems and sum(len(section.files) for section in self.sections()) > MAX_FILES:
            text = f"its jobs have more than the limit of {MAX_FILES} files. Lower `nrfiles` or `numjobs`."
            yield OptionProblem("job_file", f"{self.given['job_file']}: {text}")

    def notes(self) -> Iterator[str]:
        name, stages = self.given["job_file"], self.stages
        if len(stages) > 1:
            yield f"{name}: sections that wait for others are measured apart, each as a point"
        if len(chosen := self._chosen()) > 1:
            yield f"{name}: {', '.join(section.name for section in chosen)} run together"
        typed = dict.fromkeys(option for section in self.all_sections for option in section.lines)
        for instead, options in REPLACED.items():
            if found := [option for option in typed if option in options]:
                yield f"{name}: {instead} {', '.join(found)}"

    def facts(self) -> dict[str, str]:
        """What the file asks of each section, so that a comparison of two runs can say what was edited."""
        facts = {}
        for section in self.all_sections:
            with contextlib.suppress(BenchError):  # of a section that is not run
                values = self._of_the_file(section, self._overrides(section))
                said = (f"{name}={value}" for name, value in values.items() if name not in ("filename", "directory"))
                facts[section.name] = " ".join(sorted(said))
        return facts

    def _chosen(self) -> list[FileSection]:
        stages, typed = self.stages, self.given.get("section")
        by_name = {section.name.lower(): section for section in self.all_sections}
        if typed is None or (typed == UNSET and UNSET not in by_name):
            chosen = list(self.all_sections)
        elif not (chosen := stages.get(typed, [])):
            names = [typed] if typed.lower() in by_name else [name.strip() for name in re.split("[+,]", typed)]
            for name in names:
                if name.lower() not in by_name:
                    raise BenchError(self._no_section(name))
            chosen = [section for name, section in by_name.items() if name in map(str.lower, names)]
        if len({section.stage for section in chosen}) > 1:
            raise BenchError(
                f"the sections of {self.given['job_file']} do not all run together. "
                f"Choose those that do, or sweep them: `section: [{', '.join(stages)}]`."
            )
        if len(chosen) > MAX_TOGETHER:
            raise BenchError(f"{chosen[-1].place}: more than the limit of {MAX_TOGETHER} sections run together.")
        return chosen

    def _no_section(self, name: str) -> str:
        known = (section.name for section in self.all_sections)
        return f"{self.given['job_file']} has no section {name[:60]!r}. {did_you_mean(name, known)}"

    def _misaddressed(self) -> Iterator[OptionProblem]:
        for key in self.given:
            name, dot, option = key.rpartition(".")
            if dot and name not in (section.name.lower() for section in self.all_sections):
                yield OptionProblem(key, self._no_section(name))
            elif dot and option in _OF_THE_WORKLOAD:
                yield OptionProblem(key, f"`{option}` is for the whole workload. Take out '{name}.'.")

    def _overrides(self, section: FileSection) -> dict[str, str]:
        """The scenario's keys that apply, by option. One for this section wins over one for all."""
        keys: dict[str, str] = {}
        for wanted in ("", section.name.lower()):
            own = {
                SectionOptions.proper_name(key.rpartition(".")[2]): key
                for key in self.given
                if key.rpartition(".")[0] == wanted
            }
            keys = {option: key for option, key in keys.items() if option not in self._displaced(own)} | own
        return {option: key for option, key in keys.items() if option not in ("job_file", "section")}

    def _displaced(self, overrides: Mapping[str, str]) -> set[str]:
        given = {option for option, key in overrides.items() if self.given[key] != UNSET}
        return set(overrides).union(*(rivals for rivals in _RIVALS if rivals & given))

    def _lines(self, section: FileSection, overrides: Mapping[str, str]) -> dict[str, Line]:
        gone = self._displaced(overrides) | _LEFT_OUT
        filename = self.given[overrides["filename"]] if "filename" in overrides else ""
        if filename.startswith("/") or names_a_remote_disk(filename):
            gone.add("directory")
        return {
            option: line
            for option, line in section.lines.items()
            if option not in gone and not (option in IDLE_WHEN_OFF and line.is_off)
        }

    def _of_the_file(self, section: FileSection, overrides: Mapping[str, str]) -> dict[str, str]:
        base = section.lines.get("kb_base")
        kb_base = 1000 if base and value_of("kb_base", base, self.inputs) == "1000" else 1024
        is_local = self.given.get("host", "local") == "local"
        values = {}
        for option, line in self._lines(section, overrides).items():
            if option in (*_OF_THE_WORKLOAD, "if_empty"):
                raise BenchError(f"{line.place}: '{option}' is not an option of fio. Move it to the scenario.")
            # An option that is refused anyway gets no variable read for it.
            is_taken = option in SectionOptions.model_fields
            values[option] = value_of(option, line, self.inputs, kb_base=kb_base, is_local=is_local) if is_taken else ""
        return values

    def _values(self, section: FileSection) -> tuple[dict[str, str], list[str]]:
        """The section's options, and its files' whole names. `filename` is one of those: a faulty one, if any is."""
        overrides = self._overrides(section)
        values = self._of_the_file(section, overrides)
        if _COLON.search(values.get("directory", "")):
            place = section.lines["directory"].place
            raise BenchError(f"{place}: bench takes one `directory`. Give each a section, or write a colon as \\:.")
        names = _COLON.split(values["filename"]) if "filename" in values else []
        given = {option: self.given[key] for option, key in overrides.items()}
        values |= {option: value for option, value in given.items() if value != UNSET or option == "ioengine"}
        if not names and "filename" in values:
            names = [values["filename"]]
        if not names:
            return {"directory": "."} | values, []
        if "-" in names:
            raise BenchError(f"{section.place}: `filename=-` is fio's standard input or output. Name a file.")
        folder = values.pop("directory", "")
        names = [f"{folder.rstrip('/')}/{name}" if folder and name else name for name in names]
        faulty = (name for name in names if not name or not name.isprintable())
        return values | {"filename": next(faulty, names[0])}, names

    def _problems_of(self, section: FileSection) -> Iterator[OptionProblem]:
        overrides = self._overrides(section)
        values, names = self._values(section)
        problems = list(SectionOptions.problems("fio", values))
        if not problems:
            options = SectionOptions.of(values)
            if not (names or options.size or options.filesize or options.ioengine == "null"):
                problems.append(OptionProblem("", "fio needs a `size` for the file that it makes. Add one."))
            if "nrfiles" in values and options.nrfiles < len(names):
                problems.append(OptionProblem("nrfiles", "`nrfiles` is less than `filename` names. Take it out."))
        for problem in problems:
            if problem.option in overrides:
                yield OptionProblem(overrides[problem.option], problem.text)
            else:
                yield OptionProblem("job_file", f"{section.lines.get(problem.option, section).place}: {problem.text}")

    def _section(self, section: FileSection, keys: Iterator[str]) -> Section:
        values, names = self._values(section)
        options = SectionOptions.of({name: text for name, text in values.items() if name != "nrfiles" or not names})
        name = section.name if sum(other.stage == section.stage for other in self.all_sections) > 1 else ""
        if not names:
            count = 1 if options.ioengine == "null" else min(options.numjobs * options.nrfiles, MAX_FILES + 1)
            own = (File(options, "", options.directory, options.nrfiles, next(keys)) for _ in range(count))
            return Section(options, tuple(own), name, file_for_each_job=count > 1)
        unlinks = (section.lines.get(each) for each in {"unlink", "unlink_each_loop"} - set(self._overrides(section)))
        deleted_by = min((line.place for line in unlinks if line and not line.is_off), default="")
        # fio makes a missing file only if it knows how large. A missing device is a mistake.
        is_sized = bool(options.size or options.filesize) and "%" not in options.size + values.get("offset", "")
        files = (
            File(options, path, "", len(names), "", is_sized and not _names_a_device(path), deleted_by)
            for path in (each.replace("\\:", ":") for each in names)
        )
        return Section(options, tuple(files), name)


def _names_a_device(path: str) -> bool:
    return bool(re.match("/dev/(?!shm/)", path)) or names_a_remote_disk(path)
