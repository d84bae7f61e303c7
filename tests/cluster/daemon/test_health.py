"""Faults of volumes and snapshots, a mistake in the configuration, and the alert rules."""

import errno
import itertools
import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from harness.csi import Driver
from harness.health import conditions, expect_condition, expect_none, findings, promtool, samples
from harness.orlop import run_orlop
from harness.paths import ROOT
from harness.pools import shut_down
from harness.process import run
from harness.stores import IMAGE, MIB, fill, make_disk
from harness.wait import wait_for

pytestmark = pytest.mark.root

RULES = ROOT / "board/prometheus-alerts.yaml"


@pytest.fixture
def start(make_orlop, cleanup):
    def start(**options):
        return cleanup.enter_context(
            Driver(make_orlop(config={"apply": False, "reserve": "0"}, **options)))

    return start


def data_of(orlop, item):
    return Path(orlop.state_dir, "snapshots" if "." in item else "volumes", item, "data")


def expand(driver, volume, size):
    driver.ControllerExpandVolume(volume_id=volume, capacity_range={"required_bytes": size})


def firing(orlop, tmp_path, alert):
    """Whether Prometheus would raise the alert, if the daemon's metrics stayed as they are."""
    lines = [line.rsplit(" ", 1) for line in orlop.cli("metrics").stdout.splitlines()
             if not line.startswith("#")]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x20"} for name, value in lines],
        "promql_expr_test": [{
            "expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})',
            "eval_time": "15m", "exp_samples": [{"labels": "{}", "value": 1}]}]}]}))
    result = promtool("test", "rules", tmp_path / "test.yaml", check=False)
    assert result.returncode == 0 or "got: nil" in result.stdout + result.stderr
    return result.returncode == 0


@pytest.mark.parametrize("form, reason", [
    ({}, "DataMissing"), ({"parameters": IMAGE}, "DataMissing"),
    ({"parameters": IMAGE}, "CutShort"), ({"block": True}, "CutShort")])
def test_damaged_data_that_nobody_has_mounted(start, tmp_path, form, reason):
    driver = start()
    orlop = driver.orlop
    volume, _ = driver.create("harmed", **form), driver.create("sound", **form)
    snapshot, _ = driver.snapshot(volume), driver.snapshot(volume)
    assert conditions(orlop, "Volumes") == conditions(orlop, "Snapshots") == {}
    orlop.stop()
    for item in (volume, snapshot):
        if reason == "CutShort":
            os.truncate(data_of(orlop, item), data_of(orlop, item).stat().st_size - 4096)
        else:
            data_of(orlop, item).rename(tmp_path / item)
    orlop.start()

    for kind, item in (("volume", volume), ("snapshot", snapshot)):
        message = expect_condition(orlop, f"{kind.title()}s", reason)
        assert message.startswith(f"{kind} {item}: ")
        assert samples(orlop, f"orlop_{kind}_fault", reason=reason, **{kind: item}) == [1]
        assert len(samples(orlop, f"orlop_{kind}_fault")) == 1
        assert orlop.cli_json(kind, "show", item)["fault"]["reason"] == reason
    driver.DeleteSnapshot(snapshot_id=snapshot)
    driver.DeleteVolume(volume_id=volume)
    assert conditions(orlop, "Volumes") == conditions(orlop, "Snapshots") == {}


def test_many_faults_make_one_condition_that_ends_with_them(start, tmp_path):
    driver = start()
    orlop = driver.orlop
    volumes = [driver.create(f"v{number}") for number in range(5)]
    for volume in volumes:
        data_of(orlop, volume).rename(tmp_path / volume)
    assert "volume v2 and 2 more" in expect_condition(orlop, "Volumes", "DataMissing")
    for volume in volumes:
        (tmp_path / volume).rename(data_of(orlop, volume))
    expect_none(orlop, "Volumes")


@pytest.mark.parametrize("reason, harm", [
    ("Stopped", shut_down),
    ("ReadOnly", lambda point: run("mount", "-o", "remount,ro", point))])
def test_a_sick_image_is_a_problem_until_it_is_mounted_anew(start, reason, harm):
    driver = start()
    volume = driver.create(parameters=IMAGE)
    with driver.mounted(volume):
        harm(driver.staging_path(volume))
        assert volume in expect_condition(driver.orlop, "Volumes", reason)
    with driver.mounted(volume) as path:
        expect_none(driver.orlop, "Volumes")
        (path / "file").touch()


def test_a_filesystem_that_was_not_grown(start):
    driver = start()
    orlop = driver.orlop
    volume = driver.create(parameters=IMAGE)
    expand(driver, volume, 32 * MIB)
    assert conditions(orlop, "Volumes") == {}
    # The record cannot be replaced, so the growth at this mount fails.
    blocker = data_of(orlop, volume).with_name("record.json.new")
    blocker.mkdir()
    with driver.mounted(volume):
        expect_condition(orlop, "Volumes", "NotGrown")
    blocker.rmdir()
    expect_none(orlop, "Volumes")


def test_a_directory_over_a_size_that_nothing_enforces_is_a_notice(start, make_filesystem):
    driver = start(state_dir=make_disk(make_filesystem, "ext4", 64) / "state")
    volume = driver.create(size=MIB)
    with driver.mounted(volume) as path:
        fill(path / "file", 2 * MIB)
    assert "expand the PVC" in expect_condition(driver.orlop, "Volumes", "OverSize", "notice")
    expand(driver, volume, 4 * MIB)
    expect_none(driver.orlop, "Volumes")

    fill(driver.orlop.state_dir.parent / "litter")
    expect_condition(driver.orlop, "Disk", "Full")
    assert samples(driver.orlop, "orlop_volume_available_bytes")[0] < MIB


@pytest.mark.parametrize("kind", ["ext4-quota", "xfs-quota"])
def test_a_directory_that_is_full_or_has_lost_its_quota(start, make_filesystem, kind):
    driver = start(state_dir=make_disk(make_filesystem, kind) / "state")
    volume = driver.create(size=8 * MIB)
    with driver.mounted(volume) as path:
        fill(path / "file")
    expect_condition(driver.orlop, "Volumes", "Full")
    expand(driver, volume, 16 * MIB)
    expect_none(driver.orlop, "Volumes")
    run("chattr", "-p", "7", data_of(driver.orlop, volume))
    expect_condition(driver.orlop, "Volumes", "LostQuota")


@pytest.mark.parametrize("fs_type, size", [("ext4", 16 * MIB), ("xfs", 300 * MIB)])
def test_a_full_image_raises_the_alert_and_a_problem(start, tmp_path, fs_type, size):
    driver = start()
    orlop = driver.orlop
    volume = driver.create(size=size, parameters=IMAGE, fs_type=fs_type)
    with driver.mounted(volume) as path:
        assert not firing(orlop, tmp_path, "OrlopVolumeFillingUp")
        assert orlop.status()["nearLimit"] == []
        with open(path / "bulk", "wb") as bulk:
            free = os.statvfs(path)
            os.posix_fallocate(bulk.fileno(), 0, free.f_bavail * free.f_frsize - 2 * MIB)
        fill(path / "rest")
    # Nobody asked while it was both full and mounted.
    expect_condition(orlop, "Volumes", "Full")
    assert firing(orlop, tmp_path, "OrlopVolumeFillingUp")
    near, = orlop.status()["nearLimit"]
    assert near["limit"] == "bytes" and near["usedBytes"] > 0.99 * near["usableBytes"]
    expand(driver, volume, size + 64 * MIB)
    expect_none(orlop, "Volumes")


def test_an_image_out_of_inodes(start, tmp_path):
    driver = start()
    orlop = driver.orlop
    volume = driver.create(parameters=IMAGE)
    empty = driver.snapshot(volume)
    with driver.mounted(volume) as path:
        with pytest.raises(OSError) as refusal:
            for number in itertools.count():
                (path / str(number)).touch()
        assert refusal.value.errno == errno.ENOSPC
        expect_condition(orlop, "Volumes", "NoInodes")
        assert samples(orlop, "orlop_volume_available_inodes") == [0]
        assert firing(orlop, tmp_path, "OrlopVolumeInodesFillingUp")
        assert re.search(r"Near limit: .* 100% of \d+ inodes",
                         orlop.cli("status", check=False).stdout)
    orlop.cli("volume", "rollback", volume, empty, "--yes")
    expect_none(orlop, "Volumes")


@pytest.mark.parametrize("mistake", ["reserv: 5%", "reserve: lots", "apply: [", "\tapply: true"])
def test_commands_run_with_a_mistake_in_the_configuration(make_orlop, mistake):
    orlop = make_orlop()
    sound = f"socket: {orlop.socket}\n"
    orlop.config_file.write_text(f"{mistake}\n{sound}")
    flags = ["--config", orlop.config_file]
    for command in ("status --boot-check", "volume list", "snapshot list", "metrics", "df", "thaw"):
        warning, = run_orlop(*command.split(), *flags).stderr.splitlines()
        assert f"warning: {orlop.config_file}:" in warning and "will not start" in warning
    expect_condition(orlop, "Configuration", "Invalid", "notice")

    def levels():
        told = json.loads(run_orlop("doctor", *flags, "--json", "--kubeconfig", orlop.kubeconfig,
                                    check=False).stdout)["findings"]
        return [each["level"] for each in told if str(orlop.config_file) in each["message"]]

    assert levels() == ["notice"]
    orlop.config_file.write_text(sound)
    assert conditions(orlop, "Configuration") == {}
    orlop.stop()
    orlop.config_file.write_text(f"{mistake}\n{sound}stateDir: {orlop.state_dir}\n")
    assert levels() == ["problem"]


def test_no_cluster_is_guessed_from_a_configuration_with_a_mistake(make_orlop):
    orlop = make_orlop(start=False)
    orlop.config_file.write_text(f"reserv: 5%\nkubeconfig: {orlop.kubeconfig}\n")
    result = orlop.cli("uninstall", "--dry-run", "--config", orlop.config_file, check=False)
    assert result.returncode == 2 and "unknown key" in result.stderr


def test_doctor_and_the_metrics_tell_of_promises_at_risk(start, make_filesystem):
    disk = make_disk(make_filesystem, "ext4", 64)
    driver = start(state_dir=disk / "state")
    driver.create(size=32 * MIB)
    fill(disk / "litter", 32 * MIB)
    expect_condition(driver.orlop, "Space", "PromisesAtRisk")
    assert [each["level"] for each in findings(driver.orlop) if each["check"] == "Space"] == [
        "problem"]
    space = driver.orlop.status()["space"]
    assert samples(driver.orlop, "orlop_store_owed_bytes") == [space["owedBytes"]]
    assert samples(driver.orlop, "orlop_store_short_bytes")[0] > 0


def test_the_alert_rules_pass_their_own_tests(tmp_path):
    cases = Path(__file__).with_name("prometheus_alerts_test.yaml")
    promtool("check", "rules", "--lint-fatal", RULES)
    shutil.copy(RULES, tmp_path)
    promtool("test", "rules", shutil.copy(cases, tmp_path))
    for alert in re.findall(r"alert: (\w+)", RULES.read_text()):
        assert f'alertname="{alert}"' in cases.read_text()


def test_every_metric_in_the_rules_and_the_manual_is_served(start, tmp_path):
    driver = start()
    orlop = driver.orlop
    volume = driver.create(parameters={"csi.storage.k8s.io/pvc/namespace": "shop",
                                       "csi.storage.k8s.io/pvc/name": "db"})
    driver.snapshot(volume)
    orlop.cli("snapshot", "export-all", tmp_path)
    for item in (driver.snapshot(volume), driver.create()):
        data_of(orlop, item).rmdir()
    wait_for("the faults", lambda: samples(orlop, "orlop_volume_fault"))
    text = orlop.cli("metrics").stdout
    promtool("check", "metrics", input=text)

    served = set(re.findall(r"(?m)^(orlop_\w+?)(?:_bucket|_sum|_count)?[{ ]", text))
    for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]:
        names = set(re.findall(r"orlop_\w+", rule["expr"]))
        assert names and names <= served
        samples_text = "".join(line for line in text.splitlines() if line.startswith(tuple(names)))
        for label in re.findall(r"(\w+)!?=\"", rule["expr"]) + re.findall(
                r"\$labels\.(\w+)", rule["annotations"]["summary"]):
            assert label == "instance" or f'{label}="' in samples_text
    assert served <= set(re.findall(r"`(orlop_\w+)`", (ROOT / "docs/metrics.md").read_text()))
