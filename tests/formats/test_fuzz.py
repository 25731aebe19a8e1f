import math
import random
import re

import pytest

from bench.formats.base import Unusable
from bench.results.importing.arranging import arrange
from bench.results.importing.batch import read_batch
from bench.results.importing.files import InputFile
from tests.support.recorded import RECORDED, results

ODD_VALUES = ["0", "-1", "1e999", "NaN", "null", "[]", "{}", '""', "true", "9" * 400, "0.0", '"x"', "\u0663", ""]


def mutated(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        end = min(start + chance.choice((1, 10, 300)), len(text))
        number = re.compile(r"[0-9][0-9.]*").search(text, start)
        text = chance.choice(
            [
                text[:start],
                text[start:],
                text[:start] + text[end:],
                text[:end] + text[start:],
                text[:start] + chr(chance.randrange(256)) + text[start + 1 :],
                *[text[: number.start()] + chance.choice(ODD_VALUES) + text[number.end() :] if number else text] * 3,
            ]
        )
    return text


@pytest.mark.parametrize("path", sorted(RECORDED.iterdir()), ids=lambda path: path.name)
def test_damaged_output_gives_a_result_or_a_refusal(path, tmp_path):
    chance, text, copy = random.Random(path.name), path.read_text(), tmp_path / path.name
    for _ in range(20):
        copy.write_text(mutated(text, chance))
        batch = read_batch([InputFile(str(copy), named=True)], None)
        assert len(batch.sources) + len(batch.refusals) == 1
        for trial in arrange(batch.sources, "fuzzed")[1] if batch.sources else ():
            assert trial.measurement.metrics
            assert all(math.isfinite(metric.value) and metric.value >= 0 for metric in trial.measurement.metrics)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"start":' + "[" * 100_000, "nested too deeply"),
        ('{"jobs":[' + "[]," * 1_000_000 + "[]]}", "over 2,000,000 values"),
        ('{"jobs":' + "9" * 100_000 + "}", "too long"),
        ("Connecting to host a, port 1 " * 600_000, "over 16 MiB"),
    ],
    ids=["nested", "many values", "long number", "long text"],
)
def test_input_past_a_limit_is_refused(text, cause):
    with pytest.raises(Unusable, match=cause):
        results(text)
