"""Lists and runs the specs of Kubernetes' external storage suite, with its program e2e.test."""

import dataclasses
import json
import re
import tempfile
from pathlib import Path

from driver_definitions import DEFINITIONS
from harness.paths import kubernetes_binary
from harness.process import Process, read_log, run

_LONGEST_RUN_SECONDS = 3 * 3600


@dataclasses.dataclass(frozen=True)
class Spec:
    class_name: str
    text: str  # in full, as the suite matches it

    @property
    def name(self):
        return f"{self.class_name} {self.text.partition('[Testpattern: ')[2]}"

    @property
    def runs_alone(self):
        return "[Serial]" in self.text or "[Disruptive]" in self.text


@dataclasses.dataclass(frozen=True)
class Outcome:
    state: str  # such as passed, skipped or failed
    message: str
    log: str


def _full_text(report):
    return " ".join(filter(None, [*report["ContainerHierarchyTexts"], report["LeafNodeText"]]))


def _reports(program, class_name, flags, environment=None):
    """Runs the program, and returns its report of each spec, selected or not."""
    with tempfile.TemporaryDirectory(prefix="orlop-suite-") as scratch:
        driver, report, log = (Path(scratch, name) for name in ("driver.json", "report", "log"))
        driver.write_text(json.dumps(DEFINITIONS[class_name]))
        Process([program, f"-storage.testdriver={driver}", f"-ginkgo.json-report={report}",
                 "-provider=skeleton", "-disable-log-dump", "-ginkgo.no-color", *flags],
                log, environment).wait(_LONGEST_RUN_SECONDS)
        assert report.exists(), f"{program} wrote no report:\n{read_log(log, 40)}"
        reports = json.loads(report.read_text())[0]["SpecReports"]
    for each in reports:
        assert each["LeafNodeType"] == "It" or each["State"] == "passed", each["Failure"]["Message"]
    return [each for each in reports if each["LeafNodeType"] == "It"]


def list_images(program):
    return run(program, "-list-images").stdout.split()


def list_specs(program):
    specs = [Spec(class_name, _full_text(each))
             for class_name in DEFINITIONS
             for each in _reports(program, class_name,
                                  ["-ginkgo.dry-run", "-ginkgo.focus=External Storage"])
             if each["State"] == "passed"]
    return sorted(specs, key=lambda spec: (spec.runs_alone, spec.name))


def run_specs(program, node, specs):
    """Runs specs of one class, one after another. Returns the Outcome of each."""
    focus = [f"-ginkgo.focus={re.escape(spec.text)}$" for spec in specs]
    reports = {_full_text(each): each for each in _reports(
        program, specs[0].class_name,
        [f"-kubeconfig={node.kubeconfig}", f"-kubectl-path={kubernetes_binary('kubectl')}", *focus],
        node.environment | {"PATH": "/usr/bin:/bin"})}
    return {spec: _outcome(reports[spec.text]) for spec in specs}


def _outcome(report):
    message = report.get("Failure", {}).get("Message", "")
    # Only a spec that the focus missed is skipped with no reason, and that must not pass unseen.
    state = "not selected" if report["State"] == "skipped" and not message else report["State"]
    return Outcome(state, message, report.get("CapturedGinkgoWriterOutput", ""))
