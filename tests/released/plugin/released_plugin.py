"""A plugin as written for release 0.1.0. It must go on working unedited."""

from shlex import quote

from bench.plugin import Arguments, Change, Knob, Measurement, Metric, Reading, Sample, Setting, Workload


class SlowArguments(Arguments):
    value: str


class Slow(Knob):
    """The file `conf`, which a reboot copies to `live`."""

    name = "slow"
    arguments = SlowArguments
    needs_root = False

    def find(self, host, arguments):
        return [
            Change(Setting(self.name, "conf", {"folder": host.run("pwd").stdout[:-1]}, reboot=True), arguments.value)
        ]

    def read(self, host, settings):
        return {
            it: Reading(*(host.read(f"{it.where['folder']}/{name}") for name in ("conf", "live"))) for it in settings
        }

    def write_command(self, setting, value):
        return f"printf %s {quote(value)} > {quote(setting.where['folder'])}/conf"


class Witness(Workload):
    """Its throughput tells the values in force."""

    name = "witness"

    def validate(self, job):
        return ()

    def run(self, job, session):
        host = session.hosts["local"]
        assert host.name == "local"
        value = int(host.read("a")) * 100 + int(host.read("live"))
        return Measurement([Metric("throughput", value)], [Sample(job.measure, False, {"throughput": value})])
