"""All that a database holds, as plain JSON values."""

import hashlib
import json
from dataclasses import asdict

from bench.store.rows import run_row


def contents(store):
    runs = []
    for run in store.run_records():
        trials = [asdict(store.trial(each)) for each in store.trial_ids(run.number)]
        for measurement in (trial["measurement"] for trial in trials):
            measurement["raw_output"] = hashlib.sha256(measurement["raw_output"].encode()).hexdigest()
        row = run_row(run)  # 0.1.0 had these two as they are stored
        runs.append({**asdict(run), "owner": row["owner"], "control": row["control"], "trials": trials})
    return json.loads(json.dumps(runs, default=str))


def like(found, model):
    """`found` without the fields that records have gained since `model` was written."""
    if isinstance(model, dict) and isinstance(found, dict):
        return {name: like(value, model[name]) for name, value in found.items() if name in model}
    if isinstance(model, list) and isinstance(found, list) and len(found) == len(model):
        return list(map(like, found, model))
    return found
