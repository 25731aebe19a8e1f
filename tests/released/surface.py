"""What the Python interface and a database show, through public names only."""

import enum
import inspect
import sqlite3
from contextlib import closing

import bench
import bench.notebook
import bench.plugin

FRAMES = ("runs", "trials", "samples", "telemetry", "settings", "values", "ladder", "cost", "clusters")


def python_names(results):
    """By dotted name: a callable's parameters, a constant's value, else None."""
    things = {
        f"{it.__name__}.{name}": getattr(it, name)
        for it in (bench, bench.plugin, bench.notebook)
        for name in it.__all__
    }
    names = {name: _described(thing) for name, thing in things.items()} | {"bench.__version__": None}
    for name, kind in {**things, "Results": type(results)}.items():
        if inspect.isclass(kind):
            for own in (base for base in kind.__mro__ if base.__module__.startswith("bench")):
                for member in (*vars(own), *inspect.get_annotations(own)):
                    if not member.startswith("_") or member in ("__enter__", "__exit__", "_repr_html_"):
                        names[f"{name}.{member}"] = _described(getattr(kind, member, None))
    return dict(sorted(names.items()))


def _described(thing):
    if isinstance(thing, enum.Enum):
        return thing.value
    if inspect.isfunction(thing) or (inspect.isclass(thing) and inspect.isfunction(thing.__init__)):
        return [_parameter(each) for each in inspect.signature(thing).parameters.values()]
    return None


def _parameter(parameter):
    """As in a signature, with `:` before one that is keyword-only."""
    mark = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**", parameter.KEYWORD_ONLY: ":"}
    name, default = mark.get(parameter.kind, "") + parameter.name, parameter.default
    if default is parameter.empty:
        return name
    return f"{name}={default!r}" if isinstance(default, str | int | float | tuple | None) else f"{name}=..."


def abstract_methods():
    return {kind.__name__: sorted(kind.__abstractmethods__) for kind in (bench.plugin.Knob, bench.plugin.Workload)}


def returned(results):
    """By call: the type's name, and a frame's columns and attrs."""
    frames = {name: getattr(results, name)() for name in FRAMES} | {"compare": results.compare("baseline", "two")}
    others = {
        "raw_output": results.raw_output(int(frames["trials"]["trial"].iloc[0])),
        "warnings": results.warnings(),
        "chart": results.chart("summary"),
        "redacted": results.redacted().runs(),
    }
    return {name: [*frame.columns, *(f"attrs.{key}" for key in frame.attrs)] for name, frame in frames.items()} | {
        name: [kind.__name__ for kind in type(value).__mro__ if not kind.__module__.startswith("bench")][:1]
        for name, value in others.items()
    }


def views(path):
    with closing(sqlite3.connect(path)) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'view'")]
        return {name: [column[0] for column in database.execute(f"SELECT * FROM {name}").description] for name in names}
