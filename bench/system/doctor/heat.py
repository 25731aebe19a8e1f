"""The temperatures of NICs and processors."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from glob import escape

from bench.system.doctor.diagnosis import Diagnosis, HostView, integer_in
from bench.system.nics import NET

_HWMON = "/sys/class/hwmon"
_CPU_SENSORS = re.compile(r"coretemp|k10temp|zenpower|cpu_thermal")
_NIC_SENSORS = re.compile(r"mlx|bnxt|ice$|ixgbe|i40e|i350|igb|sfc|cxgb|be2net|tg3|nfp|qed|ionic|atlantic|en[opsx]|eth")
# Cards are rated for about 55 °C of air, and call only about 105 °C critical.
_NIC_HOT = 70
_CPU_HOT = 90
_BELOW_CRITICAL = 10


@dataclass(frozen=True)
class _Sensor:
    path: str
    name: str
    celsius: float
    critical: float | None

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]


def check_temperatures(view: HostView) -> Iterator[Diagnosis]:
    names = view.texts("/sys/class/*hwmon/*/name")
    # Only the sensors that matter are asked: asking a disk's may wake it.
    wanted = [
        f"{escape(path.removesuffix('name'))}temp*_{kind}"
        for path, name in names.items()
        if path.startswith(NET) or _CPU_SENSORS.match(name) or _NIC_SENSORS.match(name)
        for kind in ("input", "crit")
    ]
    texts = view.files.read_all(*wanted)
    sensors = list(_sensors({**names, **texts}))
    yield from _nics(view, sensors)
    processors = [sensor for sensor in sensors if _CPU_SENSORS.match(sensor.name)]
    if processors:
        remedy = "Check the cooler and the fans: a hot processor lowers its clock."
        yield _judge("cpu_temperature", "The processor", processors, None, remedy)
    else:
        yield Diagnosis("cpu_temperature", "unknown", "The processor's temperature is not exposed.", _HWMON)


def _sensors(texts: Mapping[str, str]) -> Iterator[_Sensor]:
    for path, text in texts.items():
        # A sensor that is not wired up reads zero or less.
        if path.endswith("_input") and (millidegrees := integer_in(text) or 0) > 0:
            critical = max(integer_in(texts.get(path.removesuffix("input") + "crit")) or 0, 0) / 1000
            name = texts.get(f"{path.rpartition('/')[0]}/name", "").strip()
            yield _Sensor(path, name, millidegrees / 1000, critical or None)


def _nics(view: HostView, sensors: Sequence[_Sensor]) -> Iterator[Diagnosis]:
    remedy = "Give the card more airflow: server NICs expect a server's fans. A fan on its heat sink will do."
    owners = view.files.resolve(*{f"{sensor.folder}/device" for sensor in sensors})
    # hwmon's numbers are unique on a host, whichever way a sensor was reached.
    claimed = {sensor.folder.rpartition("/")[2] for sensor in sensors if sensor.path.startswith(NET)}
    loose = [
        sensor
        for sensor in sensors
        if _NIC_SENSORS.match(sensor.name) and sensor.folder.rpartition("/")[2] not in claimed
    ]
    for port in view.ports:
        own = [sensor for sensor in sensors if sensor.path.startswith(f"{NET}/{port.name}/")]
        own += [sensor for sensor in loose if owners.get(f"{sensor.folder}/device") == port.device]
        loose = [sensor for sensor in loose if sensor not in own]
        if own:
            yield _judge("nic_temperature", port.name, own, _NIC_HOT, remedy)
        else:
            text = f"{port.name}'s temperature is not exposed."
            hint = "A newer kernel or the vendor's tool may show it." if port.pcie else ""
            yield Diagnosis("nic_temperature", "unknown", text, f"{NET}/{port.name}/device/hwmon", hint, port.name)
    for folder, name in {sensor.folder: sensor.name for sensor in loose}.items():
        own = [sensor for sensor in loose if sensor.folder == folder]
        yield _judge("nic_temperature", f"The {name} NIC", own, _NIC_HOT, remedy)
    if not view.ports and not loose:
        yield Diagnosis("nic_temperature", "unknown", "No NIC's temperature is exposed.", _HWMON)


def _judge(check: str, subject: str, sensors: Sequence[_Sensor], hot: float | None, remedy: str) -> Diagnosis:
    def excess(sensor: _Sensor) -> float:
        limits = [limit for limit in (hot, sensor.critical and sensor.critical - _BELOW_CRITICAL) if limit]
        return sensor.celsius - min(limits, default=_CPU_HOT)

    worst = max(sensors, key=excess)
    reading = f"{worst.celsius:.0f} °C" + (f" (critical: {worst.critical:.0f} °C)" if worst.critical else "")
    if excess(worst) >= 0:
        return Diagnosis(check, "problem", f"{subject} is hot: {reading}.", worst.path, remedy, subject)
    return Diagnosis(check, "fine", f"{subject} is at {reading}.", worst.path, subject=subject)
