"""The unit tier's crash points, with more ways to lose unflushed changes. No guest."""

import os

import pytest

from harness.paths import ROOT
from harness.process import run

PROGRAM = "build/tests/volume/test_crash_points"


@pytest.mark.root
def test_every_crash_point_with_random_losses(capsys):
    run("make", "-C", ROOT, PROGRAM, timeout=1800)
    output = run(ROOT / PROGRAM, env={"CRASH_SUBSETS": "8", **os.environ}, timeout=7200).stdout
    summary, = (line for line in output.splitlines() if "power cuts," in line)
    with capsys.disabled():
        print(f"\n{summary}")
