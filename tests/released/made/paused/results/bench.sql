PRAGMA journal_mode=delete;
BEGIN TRANSACTION;
CREATE TABLE attachments (
	trial INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (trial, kind), 
	FOREIGN KEY(trial) REFERENCES trials (id) ON DELETE CASCADE
);
INSERT INTO "attachments" VALUES(1,'samples',X'785EAB564AC92C4A4D2EC9CCCF53B2528856528AD551504A2C01B2F34A737280ECF2C4A2DCD20204BF2C31A734B558AF24A328BF343DA3A014A6B4968B61160303C34C0CECC0B0932192C19EC1010003401E3E');
INSERT INTO "attachments" VALUES(2,'samples',X'785EAB564AC92C4A4D2EC9CCCF53B2528856528AD551504A2C01B2F34A737280ECF2C4A2DCD20204BF2C31A734B558AF24A328BF343DA3A014A6B4968B61160303C34C0CACC0B0932193C19EC1010002701E2E');
CREATE TABLE bench_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT bench_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "bench_version" VALUES('0001');
CREATE TABLE metrics (
	trial INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	direction TEXT NOT NULL, 
	host TEXT NOT NULL, 
	unit TEXT NOT NULL, 
	value DOUBLE, 
	PRIMARY KEY (trial, position), 
	FOREIGN KEY(trial) REFERENCES trials (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "metrics" VALUES(1,0,'throughput','','','bit/s',101.0);
INSERT INTO "metrics" VALUES(2,0,'throughput','','','bit/s',201.0);
CREATE TABLE runs (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	uid TEXT NOT NULL, 
	label TEXT, 
	name TEXT NOT NULL, 
	status TEXT NOT NULL, 
	quick BOOLEAN NOT NULL, 
	extended BOOLEAN NOT NULL, 
	restored BOOLEAN NOT NULL, 
	rounds INTEGER NOT NULL, 
	planned_trials INTEGER NOT NULL, 
	precision DOUBLE, 
	started_at DATETIME, 
	finished_at DATETIME, 
	bench_version TEXT NOT NULL, 
	description TEXT NOT NULL, 
	notes TEXT NOT NULL, 
	seed TEXT NOT NULL, 
	tags TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	warnings TEXT NOT NULL, 
	vars TEXT NOT NULL, 
	scenario_text TEXT NOT NULL, 
	environment TEXT NOT NULL, 
	control TEXT NOT NULL, 
	UNIQUE (uid)
);
INSERT INTO "runs" VALUES(1,'59b456680e91455e9d46d4f7fdfde9d8',NULL,'paused','paused',0,0,0,2,6,NULL,'2026-12-29 03:39:23.639796',NULL,'0.1.0','','','335244550','[]','{}','[]','{}','name: paused
workloads: {w: {tool: witness}}
warmup: 0
measure: 0.1
rounds: 2
telemetry: off
steps:
  - name: quick
    apply:
      - file: {path: a, value: 2}
  - name: slow
    apply:
      - slow: {value: 2}
','{"local":{"facts":{"CPU":"AMD EPYC","CPU layout":"2 CPUs, 2 cores, 1 L3 group, 1 NUMA node, 1 socket","microcode":"0x1000065","memory":"23.5 GiB","operating system":"Debian GNU/Linux 12 (bookworm)","kernel":"Linux 7.3.0-fc-v793 x86_64","virtualisation":"docker","kernel command line":"@PRIVATE8@","mitigations":"mitigated: spec_rstack_overflow, spec_store_bypass, spectre_v1, spectre_v2, tsa","idle driver":"none","idle governor":"menu","TCP congestion control":"bbr","eth0 driver":"virtio_net 1.0.0","eth0 link":"up, MTU 1400"},"tools":{},"topology":{"model":"AMD EPYC","cpus":[0,1],"allowed_cpus":[0,1],"cores":[[0],[1]],"sockets":[[0,1]],"numa_nodes":[[0,1]],"l3_groups":[[0,1]],"numa_node_numbers":[0],"nics":[{"name":"eth0","state":"up","mtu":1400,"speed":null,"driver":"virtio_net","bus_address":"0000:00:03.0","numa_node":null,"local_cpus":[0,1],"pcie":null,"irqs":[37,38,39],"vectors":[{"irq":37,"name":"virtio2-config","queue":null,"cpus":[0]},{"irq":38,"name":"virtio2-input.0","queue":0,"cpus":[1]},{"irq":39,"name":"virtio2-output.0","queue":0,"cpus":[0]}]}]},"private":["@PRIVATE0@","@PRIVATE1@","@PRIVATE2@","@PRIVATE3@","@PRIVATE4@","@PRIVATE5@","@PRIVATE6@","@MACHINE@"],"doctor":[{"check":"load","status":"problem","text":"Other work keeps 1.0 cores busy, most of it on CPUs 0-1.","evidence":"/proc/stat","remedy":"Find it with top, and stop it or measure when the host is quiet.","subject":""},{"check":"pcie","status":"unknown","text":"eth0 shows no PCIe link.","evidence":"/sys/devices/pci0000:00/0000:00:03.0/current_link_width and current_link_speed","remedy":"For a virtual NIC, run bench doctor on the hypervisor.","subject":"eth0"},{"check":"link_speed","status":"unknown","text":"eth0 reports no link speed.","evidence":"/sys/class/net/eth0/speed","remedy":"","subject":"eth0"},{"check":"mtu","status":"unknown","text":"eth0 has MTU 1400; the other end was not seen.","evidence":"/sys/class/net/*/mtu","remedy":"Name the other host: bench doctor --peer DEST.","subject":""},{"check":"nic_temperature","status":"unknown","text":"eth0''s temperature is not exposed.","evidence":"/sys/class/net/eth0/device/hwmon","remedy":"","subject":"eth0"},{"check":"cpu_temperature","status":"unknown","text":"The processor''s temperature is not exposed.","evidence":"/sys/class/hwmon","remedy":"","subject":""},{"check":"governor","status":"unknown","text":"No governor is shown.","evidence":"/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor","remedy":"The firmware or hypervisor sets the clock: look there.","subject":""},{"check":"idle_states","status":"unknown","text":"No idle states are shown.","evidence":"/sys/devices/system/cpu/cpu*/cpuidle/state*","remedy":"The firmware or hypervisor decides: look there.","subject":""},{"check":"placement","status":"unknown","text":"Whether a workload runs near its NIC cannot be told: no physical NIC is known to carry its traffic.","evidence":"","remedy":"","subject":""},{"check":"irqbalance","status":"fine","text":"irqbalance is not running.","evidence":"/proc/*/comm","remedy":"","subject":""},{"check":"tuned","status":"fine","text":"tuned is not running.","evidence":"/proc/*/comm","remedy":"","subject":""},{"check":"steal","status":"fine","text":"Steal time is 0.4% of the CPU time wanted since boot.","evidence":"/proc/stat","remedy":"","subject":""}]}}','{"token":"3aaa1082bfb7","folder":"/@FOLDER@","source":"paused.yaml","leave_one_out":false,"allowed":["reboots"],"unavailable":{},"declined":[],"auto_cpus":{},"windows":{"w":[0.0,300.0,0.1]},"most_rounds":2,"deadline":null,"hosts":{"local":{"name":"local","ssh":null,"sudo":false,"address":null,"hypervisor":null,"vm":null}},"journals":{"local":"/@FOLDER@/state"},"found":{"local":{"/@FOLDER@/a":"1","conf":"1"}},"clean_ups":[],"reboots":1,"ending":"","progress":{"done":2,"total":6,"round":1,"state":"slow","point":"w","seconds_left":601.2,"at":1798515563.7496727},"log":"/@FOLDER@/results/logs/bench-1.log"}');
CREATE TABLE sources (
	run INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (run, digest), 
	FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
CREATE TABLE states (
	run INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	boot_side INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	skipped TEXT NOT NULL, 
	description TEXT NOT NULL, 
	parent TEXT, 
	leaves_out TEXT, 
	steps TEXT NOT NULL, 
	swept TEXT NOT NULL, 
	options TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	PRIMARY KEY (run, name), 
	FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
INSERT INTO "states" VALUES(1,'baseline',0,0,'baseline','','',NULL,NULL,'[]','{}','{"w":{}}','[]');
INSERT INTO "states" VALUES(1,'quick',1,0,'step','','','baseline',NULL,'["quick"]','{}','{"w":{}}','[{"step":"quick","host":"local","knob":"file","key":"/@FOLDER@/a","old":"1","new":"2","status":"changed","note":"","where":{"path":"/@FOLDER@/a","ending":""},"restart":"","reboot":false,"consents":[]}]');
INSERT INTO "states" VALUES(1,'slow',2,1,'step','','','quick',NULL,'["quick","slow"]','{}','{"w":{}}','[{"step":"quick","host":"local","knob":"file","key":"/@FOLDER@/a","old":"1","new":"2","status":"changed","note":"","where":{"path":"/@FOLDER@/a","ending":""},"restart":"","reboot":false,"consents":[]},{"step":"slow","host":"local","knob":"slow","key":"conf","old":"1","new":"2","status":"changed","note":"","where":{"folder":"/@FOLDER@"},"restart":"","reboot":true,"consents":["reboots"]}]');
CREATE TABLE trials (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run INTEGER NOT NULL, 
	round INTEGER NOT NULL, 
	boot INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	workload TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	point TEXT NOT NULL, 
	load TEXT NOT NULL, 
	status TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	started_at DATETIME, 
	warmup DOUBLE, 
	measure DOUBLE, 
	tool_version TEXT NOT NULL, 
	error TEXT NOT NULL, 
	command TEXT NOT NULL, 
	warnings TEXT NOT NULL, 
	FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
INSERT INTO "trials" VALUES(1,1,1,0,'baseline','w','witness','','','ok','','2026-12-29 03:39:23.681746',0.0,0.1,'','','','[]');
INSERT INTO "trials" VALUES(2,1,1,0,'quick','w','witness','','','ok','','2026-12-29 03:39:23.737931',0.0,0.1,'','','','[]');
CREATE TABLE writers (
	run INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	written INTEGER NOT NULL, 
	PRIMARY KEY (run, id), 
	FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
INSERT INTO "writers" VALUES(1,'8315b70a7bf14d6794966567e4453814',7);
CREATE INDEX ix_runs_label ON runs (label);
CREATE INDEX ix_trials_run ON trials (run, status);
CREATE INDEX ix_sources_digest ON sources (digest);
CREATE VIEW run_list AS 
        SELECT r.number AS run, r.label, r.name, r.status, r.quick, r.rounds, r.started_at, r.finished_at, r.tags,
               r.notes, (SELECT count(*) FROM trials t WHERE t.run = r.number AND t.status = 'ok') AS trials
        FROM runs r;
CREATE VIEW results AS 
        SELECT t.run, r.label, t.state, s.kind, s.position, t.round, t.workload, t.tool, t.point, t.load,
               m.direction, m.host, m.name AS metric, m.value, m.unit, r.quick, t.started_at, t.id AS trial
        FROM trials t
        JOIN runs r ON r.number = t.run
        JOIN metrics m ON m.trial = t.id
        LEFT JOIN states s ON s.run = t.run AND s.name = t.state
        WHERE t.status = 'ok';
CREATE VIEW state_means AS 
        SELECT run, label, state, kind, position, workload, point, load, direction, host, metric, unit, quick,
               count(value) AS trials, avg(value) AS mean, min(value) AS lowest, max(value) AS highest
        FROM results
        GROUP BY run, label, state, kind, position, workload, point, load, direction, host, metric, unit, quick;
CREATE VIEW uncounted_trials AS 
        SELECT run, state, round, workload, point, status, reason, started_at, command, id AS trial
        FROM trials WHERE status <> 'ok';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
INSERT INTO "sqlite_sequence" VALUES('trials',2);
COMMIT;
