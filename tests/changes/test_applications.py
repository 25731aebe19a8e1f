"""Settings that wait for a service's restart: with a script as the service, and with real PostgreSQL."""

import os
import shlex
import subprocess
import tempfile
from itertools import groupby
from pathlib import Path

import pytest

from tests.support.bed import has_ended, stored_run, stored_trials
from tests.support.postgres import PASSWORD, Postgres, find_programs
from tests.support.waiting import wait_until

ALLOW = ("--yes", "--allow", "restarts")
CONF = b"password = hunter2-secret\r\nsize = 1 # why\r\n#mode = 'slow'"


def lease_has_run_out(bed):
    wait_until(lambda: any(it.read_text().endswith("end\n") for it in bed.state_dir.glob("*.receipt")), "the lease")


class Service:
    """It logs the values that it starts with."""

    def __init__(self, bed):
        self.bed, self.conf, self.log = bed, bed.folder / "app.conf", bed.folder / "starts"
        self.conf.write_bytes(CONF)
        self.log.touch()
        self.restart = f"cd {bed.folder}; echo $(grep -o '^size = [0-9]*' app.conf) a=$(cat a) b=$(cat b) >> starts"

    def config(self, **values):
        return {"config": {"path": str(self.conf), "set": values, "restart": self.restart}}

    def scenario(self, *items, **keys):
        steps = [{"name": f"s{at}", "host": self.bed.host, "apply": own} for at, own in enumerate(items)]
        return self.bed.scenario(steps=steps, **keys)

    def all_three(self):
        file = {"file": {"path": str(self.bed.folder / "a"), "value": 2, "restart": self.restart}}
        command = {"command": {**self.bed.setting("b", 2)["command"], "restart": self.restart}}
        return [self.config(size=2), self.config(mode="fast"), file, command]

    @property
    def starts(self):
        return self.log.read_text().splitlines()


@pytest.fixture
def service(bed):
    return Service(bed)


def test_three_knobs_share_one_restart_in_the_run_and_in_persist(service, bed, bench_here):
    scenario = service.scenario(service.all_three())
    assert "--allow restarts" in bench_here("run", scenario, "--yes", code=2).stderr and not service.starts
    bench_here("run", scenario, *ALLOW)
    there_and_back = ["size = 2 a=2 b=2", "size = 1 a=1 b=1"]
    assert service.starts == there_and_back and service.conf.read_bytes() == CONF
    bench_here("persist", "--state", "s0", "--out", "out")
    for script in (["apply.sh"], ["apply.sh", "boot"], ["undo.sh"]):
        subprocess.run(["sh", *script], cwd="out/local", check=True, capture_output=True)
    assert service.starts == there_and_back * 2 and service.conf.read_bytes() == CONF
    assert not [
        it for it in bed.folder.rglob("*") if it.is_file() and it != service.conf and b"hunter2" in it.read_bytes()
    ]


def test_states_that_need_no_restart_between_them_stay_together(service, bed, bench_here):
    steps = [bed.setting("a", 2)], [service.config(size=2)], [bed.setting("b", 2)]
    said = bench_here("run", service.scenario(*steps, rounds=3), *ALLOW).output
    tuned = [each.state in ("s1", "s2") for each in stored_trials()]
    assert [len(list(groupby(tuned[at : at + 4]))) for at in (0, 4, 8)] == [2, 2, 2]
    changes = len(list(groupby([False, *tuned, False]))) - 1
    assert f"{changes} x restart of a service" in said and len(service.starts) == changes


def test_an_imported_restart_is_shown_and_a_redacted_one_is_hidden(service, bed, bench_here, no_png):
    extra = {"restart": "true zebra", "ready": "true yak"}
    undo = {"undo": f"printf 1 > {bed.folder}/b # walrus"}
    items = [{"config": service.config(size=2)["config"] | extra}, {"command": bed.setting("b", 2)["command"] | undo}]
    bench_here("run", service.scenario(items), *ALLOW)
    bench_here("report", "--redact", "--out", "report")
    texts = b"".join(it.read_bytes() for it in Path("report").rglob("*") if it.suffix in (".html", ".md", ".csv"))
    assert texts and not any(word in texts for word in (b"zebra", b"true yak", b"walrus", b"app.conf"))
    bench_here("pack", "1", "--out", "run.bench")
    bench_here("import", "run.bench", "--db", "other.db")
    said = bench_here("persist", "--db", "other.db", "--state", "s0", "--out", "out", code=2).output
    assert all(word in said for word in ("true zebra", "true yak", "walrus")) and not Path("out").exists()


@pytest.mark.parametrize("bed", ["local", "ssh"], indirect=True)
def test_a_daemon_outlives_the_run_in_a_session_of_its_own(service, bed, bench_here):
    service.restart = f"sleep 60 & echo $! >> {service.log}"
    try:
        bench_here("run", service.scenario([service.config(size=2)]), *ALLOW)
        for pid in map(int, service.starts):
            assert not has_ended(pid) and os.getsid(pid) != os.getsid(0)
            assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
            assert "pipe" not in os.readlink(f"/proc/{pid}/fd/2")
        assert len(service.starts) == 2 and bed.is_released
    finally:
        for pid in service.starts:
            os.kill(int(pid), 9)


def test_a_service_that_never_answers_is_put_back(service, bed, bench_here):
    item = service.config(size=2)
    item["config"] |= {"ready": f"tail -n 1 {service.log} | grep -qv 'size = 2'", "ready_timeout": "1s"}
    service.log.write_text("up\n")
    said = bench_here("run", service.scenario([item]), *ALLOW, code=1).stderr
    assert "did not succeed within 1s" in said and "size = 2" in said
    assert service.starts[-1] == "size = 1 a=1 b=1" and service.conf.read_bytes() == CONF and bed.is_released


def test_the_undo_script_restarts_once(service, bed):
    bed.kill_at("trial 2 2", "run", service.scenario(service.all_three()), *ALLOW)
    subprocess.run(["sh", bed.state_dir / "undo-local.sh"], cwd="/", check=True, capture_output=True)
    assert service.starts[1:] == ["size = 1 a=1 b=1"] and service.conf.read_bytes() == CONF and bed.is_released


def test_the_lease_keeps_other_peoples_edits(service, bed, bench_here, monkeypatch):
    monkeypatch.setenv("BENCH_LEASE", "3s")
    bed.on("trial 2 2", "sed -i 's/^size = 2/size = 9/; s/# why/# theirs/' app.conf")
    bed.kill_at("trial 2 2", "run", service.scenario(service.all_three()), *ALLOW)
    lease_has_run_out(bed)
    assert "size should be 1 (someone has edited it" in bench_here("restore", code=3).stderr
    assert service.conf.read_bytes() == CONF.replace(b"1 # why", b"9 # theirs")


def test_one_setting_has_one_restart(service, bench_here):
    other = {"config": {"path": str(service.conf), "set": {"size": 3}}}
    said = bench_here("run", service.scenario([service.config(size=2)], [other]), *ALLOW, code=2).stderr
    assert "with another `restart`" in said


def test_a_risk_to_data_needs_consent_and_is_not_persisted_unasked(service, bed, bench_here):
    risky = {"command": bed.setting("b", 2)["command"] | {"risks_data": True}}
    scenario = service.scenario(
        [
            bed.setting("a", 2),
        ],
        [risky],
    )
    assert "which risks data. This needs --allow insecure" in bench_here("run", scenario, "--yes", code=2).stderr
    bench_here("run", scenario, "--yes", "--allow", "insecure")
    assert "--keep s1" in bench_here("persist", "--state", "tuned", "--out", "out").stdout
    assert "set b" not in Path("out/local/apply.sh").read_text()


class Server:
    """A cluster whose settings are all in its file, as a user's are."""

    def __init__(self, postgres, programs):
        self.data = postgres.folder / "data"
        self.conf = self.data / "postgresql.conf"
        with self.conf.open("a") as file:
            file.write(f"port = {postgres.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
        owner = "runuser -u nobody -- " * (os.geteuid() == 0)
        self.restart = f"cd {postgres.folder} && {owner}{programs}/pg_ctl -D data -l log -m fast -w restart"
        self.ready = f"{programs}/pg_isready -h 127.0.0.1 -p {postgres.port}"
        self._psql = f"{programs}/psql -XAt -h 127.0.0.1 -p {postgres.port} -U bench postgres -c"
        self._log = postgres.folder / "log"
        subprocess.run(self.restart.replace("-w restart", "-w start"), shell=True, check=True, capture_output=True)

    def sql(self, text):
        return f"PGPASSWORD={shlex.quote(PASSWORD)} {self._psql} {shlex.quote(text)}"

    def item(self, **values):
        return {"config": {"path": str(self.conf), "set": values, "restart": self.restart, "ready": self.ready}}

    @property
    def workloads(self):
        pages = "(select setting::int from pg_settings where name = '{}')".format
        query = f"select json_build_object('iops', {pages('shared_buffers')} + {pages('wal_buffers')})"
        return {"w": {"tool": "command", "run": f"{self.sql(query)} | tee last; sh tool trial > /dev/null"}}

    @property
    def state(self):
        """Its files, and the values that it runs with."""
        query = self.sql("select current_setting('shared_buffers'), current_setting('wal_buffers')")
        values = subprocess.run(query, shell=True, check=True, capture_output=True).stdout
        return self.conf.read_bytes(), self.conf.stat()[:6], (self.data / "postgresql.auto.conf").read_bytes(), values

    @property
    def starts(self):
        return self._log.read_text().count("ready to accept connections")


@pytest.fixture(scope="module")
def server():
    programs = find_programs() or pytest.skip("PostgreSQL's server is not installed")
    with tempfile.TemporaryDirectory(prefix="bench-postgres-") as folder:
        postgres = Postgres(programs, Path(folder))
        try:
            yield Server(postgres, programs)
        finally:
            postgres.stop()


def postgres_scenario(bed, server, *items, **keys):
    return bed.scenario(steps=[{"name": "buffers", "apply": list(items)}], workloads=server.workloads, **keys)


def test_postgres_restarts_once_for_each_change_of_state(bed, server, bench_here):
    found, starts = server.state, server.starts
    scenario = postgres_scenario(bed, server, server.item(shared_buffers="32MB", wal_buffers="2MB"), rounds=3)
    said = bench_here("run", scenario, *ALLOW).output
    trials = stored_trials()
    assert {each.measurement.metrics[0].value for each in trials if each.state == "buffers"} == {4096 + 256}
    visited = [state for state, _ in groupby(["baseline", *(each.state for each in trials), "baseline"])]
    assert server.starts - starts == len(visited) - 1 and f"{len(visited) - 1} x restart" in said
    assert server.state == found and stored_run().restored


@pytest.mark.parametrize("way", ["restore", "lease"])
def test_postgres_is_put_back_after_sigkill(bed, server, bench_here, monkeypatch, way):
    monkeypatch.setenv("BENCH_LEASE", "3s" if way == "lease" else "10m")
    found, starts = server.state, server.starts
    scenario = postgres_scenario(bed, server, server.item(shared_buffers="32MB", wal_buffers="2MB"))
    bed.on("trial 1 1", "grep -q 4352 last && event tuned", times=2)
    bed.kill_at("tuned", "run", scenario, *ALLOW)
    if way == "lease":
        lease_has_run_out(bed)
        assert server.state == found
    assert "Restored and read back" in bench_here("restore").stderr
    assert server.state == found and server.starts - starts == 2


def test_a_value_that_stops_postgres_is_put_back_and_postgres_with_it(bed, server, bench_here):
    found = server.state
    said = bench_here("run", postgres_scenario(bed, server, server.item(wal_level="nonsense")), *ALLOW, code=1).stderr
    assert "It did not start with" in said and "wal_level = nonsense" in said and "Restored and read back" in said
    assert server.state == found


def test_alter_system_is_undone_by_its_reset(bed, server, bench_here):
    found, starts = server.state, server.starts
    command = {
        "get": server.sql("show shared_buffers"),
        "set": server.sql("alter system set shared_buffers = '$value'"),
        "undo": server.sql("alter system reset shared_buffers"),
        "value": "32MB",
        "restart": server.restart,
    }
    bench_here("run", postgres_scenario(bed, server, {"command": command}), *ALLOW)
    assert stored_trials()[-1].measurement.metrics[0].value == 4096 + 128
    assert server.state == found and server.starts - starts == 2
