"""What becomes of a mounted share as its objects, its permissions and the daemon change."""

import os
import threading
from pathlib import Path

import pytest

from harness import shares
from harness.csi import refused
from harness.process import run
from harness.shares import files, permit, wait_files
from harness.wait import stays_true, wait_for

ONE, TWO = {"key": b"one"}, {"key": b"two", "more": b"new"}


def reviews(control_plane, orlop, since):
    return [line for line in control_plane.writes(orlop.user, since) if "subjectaccess" in line]


@pytest.mark.parametrize("kind", ["Secret", "ConfigMap"])
def test_updates_arrive_after_a_new_review(sharing_plane, driver, make_offer, kind):
    offer = make_offer(kind=kind)
    path = driver.publish(offer)
    for values in (TWO, {"other": b"three"}):
        since = sharing_plane.now()
        offer.update(values)
        wait_files(path, values)
        wait_for("the audit log", lambda: reviews(sharing_plane, driver.orlop, since))
    wait_for("the old version to go", lambda: len(os.listdir(path)) == 3)


def test_an_update_to_no_keys_removes_the_files(driver, offer):
    path = driver.publish(offer)
    offer.update({})
    wait_for("the key to go", lambda: not os.path.lexists(path / "key"))
    assert os.listdir(path / "..data") == []


def test_a_retargeted_share_is_followed(driver, offer):
    path = driver.publish(offer)
    offer.owner.create(shares.backing("Secret", "second", TWO))
    offer.point_at("second")
    wait_files(path, TWO)
    offer.update({"key": "no longer shared"})
    offer.owner.replace(shares.backing("Secret", "second", ONE))
    wait_files(path, ONE)
    offer.point_at(" ")
    wait_files(path, {})
    driver.wait_state(path, "ShareInvalid")


def test_deletion_empties_and_re_creation_refills(driver, offer):
    path = driver.publish(offer)
    offer.owner.delete("Secret", offer.name)
    wait_files(path, {})
    driver.wait_state(path, "BackingMissing")
    offer.owner.create(shares.backing("Secret", offer.name, TWO))
    wait_files(path, TWO)

    offer.owner.delete("SharedSecret", offer.name)
    wait_files(path, {})
    driver.wait_state(path, "ShareMissing")
    assert path.is_mount()
    offer.point_at(offer.name)
    wait_files(path, TWO)


def test_deleting_a_share_spares_its_namesake_of_the_other_kind(driver, make_offer):
    secret = make_offer()
    config_map = make_offer(kind="ConfigMap", name=secret.name)
    emptied, spared = driver.publish(secret), driver.publish(config_map)
    secret.owner.delete("SharedSecret", secret.name)
    wait_files(emptied, {})
    assert files(spared) == ONE and driver.wait_state(spared, "Current")


@pytest.mark.parametrize("kind", ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"])
def test_any_rbac_change_revokes_and_restores(driver, make_offer, consumer, kind):
    offer = make_offer(permitted=False)
    subject = shares.account(consumer.namespace)
    grant = (consumer, offer.name, subject, offer.rule, "Cluster" in kind)
    permit(*grant)
    path = driver.publish(offer)
    consumer.delete(kind, offer.name)
    wait_files(path, {})
    assert "verb use" in driver.wait_state(path, "Denied")["message"]
    permit(*grant)
    wait_files(path, ONE)


def test_revocation_needs_no_timer_and_a_settled_mount_asks_nothing(sharing_plane, driver, offer):
    path = driver.publish(offer)
    start = sharing_plane.now()

    def quiet_for(seconds):
        """The reviews that follow up a change have all been made by then."""
        since = sharing_plane.now()
        stays_true("no review", lambda: not reviews(sharing_plane, driver.orlop, since), seconds)
        return True

    wait_for("the follow-up reviews to end", lambda: quiet_for(11))
    assert len(reviews(sharing_plane, driver.orlop, start)) < 10
    offer.revoke()
    wait_files(path, {})


def test_revocation_spares_other_accounts(sharing_plane, driver, offer):
    neighbour = sharing_plane.new_namespace()
    permit(neighbour, "use", shares.account(neighbour.namespace), offer.rule)
    request = driver.request(offer.attributes, neighbour.namespace)
    driver.NodePublishVolume(**request)
    path = driver.publish(offer)
    offer.revoke()
    offer.update(TWO)
    wait_files(Path(request["target_path"]), TWO)
    wait_files(path, {})


def test_without_refresh_files_stay_but_access_is_still_revoked(driver, offer):
    pinned, fresh = driver.publish(offer, refreshResource="false"), driver.publish(offer)
    offer.update(TWO)
    wait_files(fresh, TWO)
    offer.owner.create(shares.backing("Secret", "second", {"key": "three"}))
    offer.point_at("second")
    wait_files(fresh, {"key": "three"})
    driver.orlop.restart()
    driver.wait_state(fresh, "Current")
    assert driver.wait_state(pinned, "Pinned") and files(pinned) == ONE

    offer.revoke()
    wait_files(pinned, {})
    offer.permit()
    wait_files(pinned, {"key": "three"})


def test_an_unreadable_backing_object_holds_up_no_revocation(worker, make_offer, owner):
    revoked, retargeted = make_offer(), make_offer()
    daemon = shares.account("kube-system", "orlop")
    rule = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]}
    permit(owner, "daemon", daemon, rule)
    paths = [worker.publish(revoked), worker.publish(retargeted)]
    owner.delete("RoleBinding", "daemon")
    shares.wait_access(owner, daemon, rule, allowed=False)
    worker.orlop.restart()
    for path in paths:
        assert worker.wait_state(path, "BackingUnreadable") and files(path) == ONE

    revoked.revoke()
    retargeted.point_at("another")
    for path in paths:
        wait_files(path, {})


def test_a_restart_catches_up_and_carries_on(driver, make_offer):
    untouched, updated, revoked, unshared, deleted = offers = [make_offer() for _ in range(5)]
    paths = {offer: driver.publish(offer) for offer in offers}
    sub_path = paths[untouched].parent / "subPath"
    sub_path.touch()
    run("mount", "--bind", paths[untouched] / "key", sub_path)
    version = os.readlink(paths[untouched] / "..data")
    driver.orlop.kill()
    updated.update(TWO)
    revoked.revoke()
    unshared.owner.delete("SharedSecret", unshared.name)
    deleted.owner.delete("Secret", deleted.name)
    assert all(files(path) == ONE for path in paths.values())

    driver.orlop.start()
    wait_files(paths[updated], TWO)
    for offer in (revoked, unshared, deleted):
        wait_files(paths[offer], {})
    driver.wait_state(paths[untouched], "Current")
    assert os.readlink(paths[untouched] / "..data") == version and len(driver.mounts()) == 5

    untouched.owner.delete("Secret", untouched.name)
    wait_files(paths[untouched], {})
    revoked.permit()
    wait_files(paths[revoked], ONE)
    driver.unpublish(paths[updated])
    assert not paths[updated].exists()


def test_a_reader_never_sees_two_versions_under_one_data_link(driver, make_offer):
    def version(number):
        return {f"key{index}": f"{number:05}".encode() * 2000 for index in range(20)}

    offer = make_offer(version(0))
    path = driver.publish(offer)
    seen, mixed, finished = set(), [], threading.Event()

    def read():
        while not finished.is_set():
            try:
                folder = path / os.readlink(path / "..data")
                found = {key: (folder / key).read_bytes() for key in version(0)}
            except FileNotFoundError as error:
                if error.filename != str(path / "..data"):
                    continue  # that version has gone meanwhile, as under the kubelet
                mixed.append("..data was missing")
                return
            number = int(found["key0"][:5] or -1)
            seen.add(number)
            if found != version(number):
                mixed.append(number)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for number in range(1, 41):
            offer.update(version(number))
            wait_for("the reader to see it", lambda: mixed or number in seen)
    finally:
        finished.set()
        reader.join()
    assert mixed == []


def test_a_full_volume_keeps_its_old_version_until_there_is_room(driver, offer):
    path = driver.publish(offer)
    run("mount", "-o", "remount,size=64k", path)
    offer.update({"key": bytes(100_000)})
    assert "No space" in driver.wait_state(path, "WriteFailed")["message"]
    assert files(path) == ONE and len(os.listdir(path)) == 3 and not driver.orlop.healthy()
    run("mount", "-o", "remount,size=1m", path)
    wait_files(path, {"key": bytes(100_000)})
    driver.orlop.wait_healthy()


def test_only_mounted_objects_are_read(sharing_plane, driver, make_offer, owner):
    mounted, _ = make_offer(), make_offer()
    path = driver.publish(mounted)

    def reads():
        return [event for event in sharing_plane.requests(driver.orlop.user)
                if event.get("objectRef", {}).get("resource") in (
                    "secrets", "configmaps", "rolebindings") and event["verb"] in ("list", "watch")]

    wait_for("the audit log", lambda: len(reads()) >= 4)
    assert {(event["objectRef"]["namespace"], event["objectRef"]["name"]) for event in reads()
            if "rolebindings" not in event["requestURI"]} == {(owner.namespace, mounted.name)}
    driver.unpublish(path)
    wait_for("the watches to end",
             lambda: all(event["stage"] == "ResponseComplete" for event in reads()))


def test_an_outage_neither_empties_nor_grants(sharing_plane, driver, offer):
    path, leaving = driver.publish(offer), driver.publish(offer)
    version = os.readlink(path / "..data")
    sharing_plane.stop_api_server()
    try:
        driver.wait_state(path, "Waiting")
        with refused("INTERNAL", "cannot be read"):
            driver.publish(offer)
        driver.orlop.restart()
        with refused("FAILED_PRECONDITION"):
            driver.publish(offer)
        driver.unpublish(leaving)
        assert files(path) == ONE
    finally:
        sharing_plane.start_api_server()
    driver.wait_state(path, "Current")
    assert os.readlink(path / "..data") == version
    offer.update(TWO)
    wait_files(path, TWO)


def test_a_review_that_fails_is_no_denial(sharing_plane, offer, make_driver):
    user = {"kind": "User", "name": offer.name}
    reviewing = {"apiGroups": ["authorization.k8s.io"], "resources": ["*"], "verbs": ["create"]}
    permit(offer.owner, f"{offer.name}-read", user, {
        "apiGroups": ["", shares.GROUP, "storage.k8s.io"], "resources": ["*"],
        "verbs": ["get", "list", "watch"]}, cluster=True)
    permit(offer.owner, f"{offer.name}-review", user, reviewing, cluster=True)
    driver = make_driver(config={"apply": False},
                         kubeconfig=sharing_plane.kubeconfig(user=offer.name, groups=()))
    path = driver.publish(offer)
    wait_for("the notice", lambda: "Polling" in str(driver.orlop.status()))

    offer.owner.delete("ClusterRoleBinding", f"{offer.name}-review")
    shares.wait_access(offer.owner, user, reviewing, allowed=False)
    offer.update(TWO)
    wait_for("a failed review", lambda: "cannot be reviewed" in driver.mounts()[0]["message"])
    assert files(path) == ONE
    permit(offer.owner, f"{offer.name}-review", user, reviewing, cluster=True)
    wait_files(path, TWO)
