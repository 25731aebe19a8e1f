"""What a knob says about persisting reaches the files. No script that these tests write is run as root."""

from pathlib import Path
from typing import ClassVar

import pytest

from bench.hosts import LocalHost
from bench.knobs import all_knobs, knob_named
from bench.model.records import SettingRecord
from bench.plugin import Arguments, ConfFile, Knob, Persistence, Setting
from tests.persist.test_imported import store_imported


class App(Knob):
    name = "app"
    arguments = Arguments
    lasts = True
    stored_forms: ClassVar = {"value": "[0-9]+"}
    find = read = None

    def write_command(self, setting, value):
        return f"app set {value}"

    def permanent_command(self, setting, value):
        return f"app save {value}"

    def persistence(self, setting, old, new):
        conf = ConfFile("app.conf", "/etc/app.d/bench.conf")
        return Persistence({conf: f"{setting.key} = {new}"}, caveat="Tell the app's owner of {steps}.")


def test_a_plugin_brings_its_own_file_command_and_forms(bench_here, monkeypatch):
    monkeypatch.setitem(all_knobs(), "app", App())
    store_imported(*([SettingRecord("s", "local", "app", "size", "1", new)] for new in ("2", "x")))
    done = bench_here("persist", "1:s", "--yes", "--out", "out")
    assert "in /etc/app.d/bench.conf: size = 2" in done.stderr and "Tell the app's owner of s." in done.stdout
    conf, install, undo = (Path("out/local", name).read_text() for name in ("app.conf", "install.sh", "undo.sh"))
    assert conf.endswith("\nsize = 2\n")
    assert "cat app.conf > /etc/app.d/bench.conf" in install and "app save 2" in install
    assert "rm -f /etc/app.d/bench.conf" in undo and "app save 1" in undo
    assert "the value of a app setting" in bench_here("persist", "2:s", "--yes", code=2).stderr


@pytest.mark.parametrize(("printed", "value"), [(" \t5 \n", "5"), ("5", " 5"), ("1 2", "1"), ("", ""), ("a*", "a")])
def test_a_commands_check_agrees_with_how_a_run_compares(printed, value):
    knob, setting = knob_named("command"), Setting("command", "it", {"get": f"printf '{printed}'", "folder": "/"})
    assert LocalHost().run(knob.check_command(setting, value), check=False).ok == knob.same(setting, value, printed)
