"""The shipped single-stream scenarios, between two hosts of a test's own."""

import shutil
from pathlib import Path

SCENARIOS = Path(__file__).parents[2] / "scenarios"


def stream_scenario(name, folder, client, server, server_nic):
    """The arguments of `bench run`. It is a copy that runs, so that answers saved beside the file have no say."""
    given = {"client": client, "server": server, "server_nic": server_nic}
    copy = shutil.copy(SCENARIOS / f"{name}.yaml", folder)
    return [copy, *(word for var, value in given.items() for word in ("--set", f"{var}={value}"))]


def by_cpu(telemetry, state, host, name):
    """One figure of a state's whole trials, summed over them."""
    rows = telemetry[(telemetry.state == state) & (telemetry.host == host) & (telemetry.name == name)]
    return rows[rows["at"].isna()].groupby("cpu").value.sum()
