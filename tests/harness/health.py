"""What an Orlop says about its health, in its status, in `orlop doctor` and in its metrics."""

import json

from .paths import CACHE
from .process import run
from .wait import wait_for


def promtool(*args, **options):
    __tracebackhide__ = True
    return run(CACHE / "promtool", *args, **options)


def samples(orlop, name, **labels):
    """The values of a metric's samples that have those labels."""
    return [sample["value"] for metric in orlop.cli_json("metrics")["metrics"]
            if metric["name"] == name for sample in metric["samples"]
            if sample.get("labels", {}).items() >= labels.items()]


def conditions(orlop, kind):
    """Those of that type, by reason."""
    return {each["reason"]: each for each in orlop.status()["conditions"] if each["type"] == kind}


def findings(orlop, *args):
    return json.loads(orlop.cli("doctor", "--json", *args, check=False).stdout)["findings"]


def expect_condition(orlop, kind, reason, level="problem"):
    """Waits until status, doctor and the metrics all tell of it, and returns its message. It must
    have a remedy, and must not fail the boot check."""
    condition = wait_for(f"{kind} {reason}", lambda: conditions(orlop, kind)[reason])
    assert condition["level"] == level
    assert samples(orlop, "orlop_condition", type=kind, reason=reason, level=level) == [1]
    remedy = condition["remedy"]
    assert condition["message"].endswith(f"; {remedy}") and not condition["blocksBoot"]
    assert (level, remedy) in [(each["level"], each.get("remedy")) for each in findings(orlop)]
    orlop.cli("status", "--boot-check")
    return condition["message"]


def expect_none(orlop, kind):
    wait_for(f"no {kind} condition", lambda: conditions(orlop, kind) == {})
