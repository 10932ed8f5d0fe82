"""The soak's checker can fail. './bootstrap test' runs the soak itself."""
import re
import subprocess
import sys

import pytest

from harness.system import DEADLINE, IS_SANITIZED, SOURCE


@pytest.mark.skipif(IS_SANITIZED, reason="it is the checker that is tested, and once is enough")
def test_the_checker_catches_each_planted_fault():
    done = subprocess.run(
        [sys.executable, SOURCE / "tests/soak/soak.py", "--plant", "--patience", "5"],
        capture_output=True, text=True, timeout=2 * DEADLINE)
    assert done.returncode == 1, done.stderr
    assert set(re.findall(r"BROKEN: ([a-z ]+),", done.stdout)) >= {
        "wrong caller", "ran twice", "gap", "repeat", "hang", "leak", "bystander", "short list",
        "ran unapproved"}
    assert "descriptors of the front: " in done.stdout
