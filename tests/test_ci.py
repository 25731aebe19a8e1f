import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("ci", "code"), [("true", 1), ("", 0)])
def test_in_ci_a_skipped_test_fails(ci, code):
    Path("test_skipping.py").write_text("import pytest\ndef test_it(): pytest.skip('no tool')\n")
    environment = {**os.environ, "CI": ci, "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest"], env=environment, capture_output=True
    )
    assert done.returncode == code, done.stdout
