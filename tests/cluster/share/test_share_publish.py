"""Mounting a share: its attributes, its files and its errors."""

import os
import re
import stat
from pathlib import Path

import pytest

from harness import shares
from harness.api import ApiError
from harness.csi import KEY_PREFIX, MIB, Client, capability, refused
from harness.mounts import mounts_below
from harness.process import run
from harness.shares import SHARE_DRIVER, Offer, files, permit, wait_files
from harness.wait import wait_for

DAEMON = shares.account("kube-system", "orlop")


def request_for(driver, offer, **changes):
    return driver.request(offer.attributes, offer.consumer.namespace) | changes


def create_unadmitted(api, obj):
    """Makes a share that the admission policy refuses, as if it were older than the policy."""
    name = "orlop-shared-resource-reserved-names"
    api.patch("ValidatingAdmissionPolicyBinding", name, {"spec": {"validationActions": ["Warn"]}})
    try:
        wait_for("the policy to be lifted", lambda: api.apply(obj))
    finally:
        api.patch("ValidatingAdmissionPolicyBinding", name,
                  {"spec": {"validationActions": ["Deny"]}})


def test_identity_and_registration(driver):
    assert driver.GetPluginInfo().name == SHARE_DRIVER
    assert not driver.GetPluginCapabilities().capabilities
    assert not driver.NodeGetCapabilities().capabilities
    assert not driver.NodeGetInfo().HasField("accessible_topology")
    with Client(driver.orlop.registration_socket(SHARE_DRIVER)) as kubelet:
        info = kubelet.GetInfo()
    assert (info.name, info.endpoint) == (SHARE_DRIVER, str(driver.orlop.csi_socket(SHARE_DRIVER)))
    for call in ("NodeStageVolume", "NodeUnstageVolume", "NodeGetVolumeStats", "NodeExpandVolume"):
        with refused("UNIMPLEMENTED"):
            driver.raw(f"/csi.v1.Node/{call}", b"")


@pytest.mark.parametrize("kind", ["Secret", "ConfigMap"])
def test_files_have_the_kubelets_layout_on_a_limited_tmpfs(driver, make_offer, kind):
    values = {"text": "é\0\"\\\n", ".hidden": "", "binary": bytes(range(256)), "k" * 253: "long"}
    path = driver.publish(make_offer(values, kind=kind))
    assert files(path) == {key: os.fsencode(value) for key, value in values.items()}

    version = os.readlink(path / "..data")
    assert re.match(r"\.\.\d{4}(_\d\d){5}\.\d+", version)
    assert set(os.listdir(path)) == {"..data", version, *values}
    assert stat.S_IMODE((path / version).stat().st_mode) == 0o755
    for key in values:
        assert os.readlink(path / key) == f"..data/{key}"
        assert ((path / key).stat().st_mode, (path / key).stat().st_uid) == (0o100644, 0)
    filesystem = os.statvfs(path)
    assert run("stat", "-f", "-c", "%T", path).stdout == "tmpfs\n"
    assert filesystem.f_blocks * filesystem.f_frsize < 3 * MIB + 8300 * filesystem.f_frsize
    assert not filesystem.f_flag & os.ST_RDONLY, "the runtime must be able to relabel it"


def test_the_largest_object_fits_through_an_update(driver, make_offer):
    def version():
        return {f"{index:0250}": os.urandom(300) for index in range(2048)}

    offer = make_offer({"big": os.urandom(MIB)})
    path = driver.publish(offer)
    for values in ({"big": os.urandom(MIB)}, version(), version()):
        offer.update(values)
        wait_files(path, values)

    offer.update({str(index): "" for index in range(2049)})
    assert "2049 keys" in driver.wait_state(path, "BackingUnreadable")["message"]
    assert files(path) == values


def test_malformed_requests_are_invalid_arguments(driver, offer):
    def without(key):
        context = request_for(driver, offer)["volume_context"]
        return {"volume_context": {k: v for k, v in context.items() if k != key}}

    def adding(attributes):
        return {"volume_context": request_for(driver, offer)["volume_context"] | attributes}

    pod_keys = ("pod.name", "pod.namespace", "pod.uid", "serviceAccount.name")
    for fragment, changes in [
        ("volume_capability", {"volume_capability": None}),
        ("volume_id", {"volume_id": ""}),
        ("target_path", {"target_path": ""}),
        ("volume_context", {"volume_context": None}),
        ("block", {"volume_capability": capability(block=True)}),
        *((key, without(KEY_PREFIX + key)) for key in pod_keys),
        ("pod.namespace", adding({KEY_PREFIX + "pod.namespace": "a/b"})),
        ("NUL", adding({KEY_PREFIX + "pod.namespace\0": "kube-system"})),
        ("PersistentVolume", adding({KEY_PREFIX + "ephemeral": "false"})),
        ("exactly one", without("sharedSecret")),
        ("exactly one", adding({"sharedSecret": ""})),
        ("exactly one", adding({"sharedConfigMap": offer.name})),
        ("exactly one", adding({"sharedConfigMap": ""})),
        ("no SharedSecret absent", adding({"sharedSecret": "absent"})),
        ("cannot be a share's name", adding({"sharedSecret": f"../sharedsecrets/{offer.name}"})),
        ("readOnly: true", {"readonly": False}),
        ("kubeletDir", {"target_path": str(driver.orlop.directory / "elsewhere")}),
    ]:
        with refused("INVALID_ARGUMENT", fragment):
            driver.NodePublishVolume(**request_for(driver, offer, **changes))
    assert mounts_below(driver.orlop.directory) == [] and driver.counters() == (0, 0)


def test_what_upstream_ignores_is_ignored(driver, offer):
    request = request_for(driver, offer,
                          volume_capability=capability(fs_type="ext4", flags=["nonsense"]))
    request["volume_context"] |= {KEY_PREFIX + "ephemeral": "", "unknown": "x"}
    driver.NodePublishVolume(**request)
    assert files(Path(request["target_path"])) == {"key": b"one"}


def test_refresh_resource_is_a_go_boolean(driver, offer):
    expected = {"false": False, "False": False, "FALSE": False, "f": False, "F": False, "0": False,
                "true": True, "1": True, "no": True, "fAlse": True, "": True}
    paths = {str(driver.publish(offer, refreshResource=text)): text for text in expected}
    assert {paths[mount["path"]]: mount["refresh"] for mount in driver.mounts()} == expected


def test_checks_come_in_upstreams_order(driver, make_offer):
    offer = make_offer(permitted=False)
    offer.owner.delete("Secret", offer.name)
    writable = request_for(driver, offer, readonly=False)
    with refused("INVALID_ARGUMENT", "no SharedSecret"):
        driver.NodePublishVolume(**writable | {
            "volume_context": writable["volume_context"] | {"sharedSecret": "absent"}})
    with refused("PERMISSION_DENIED", f"{offer.consumer.namespace}/default", "verb use"):
        driver.NodePublishVolume(**writable)
    offer.permit()
    with refused("INVALID_ARGUMENT", "readOnly"):
        driver.NodePublishVolume(**writable)
    assert driver.counters() == (0, 0)
    with refused("INTERNAL", f"{offer.owner.namespace}/{offer.name}", "does not exist"):
        driver.publish(offer)
    assert driver.counters() == (1, 1) and mounts_below(driver.orlop.directory) == []


def test_reserved_names_and_blank_references(driver, owner, consumer):
    entitlement = "openshift-etc-pki-entitlement"
    permit(consumer, "any", shares.account(consumer.namespace), {
        "apiGroups": [shares.GROUP], "resources": ["*"], "verbs": ["use"]})

    def publish(kind, name):
        driver.NodePublishVolume(**driver.request({f"shared{kind}": name}, consumer.namespace))

    listed = ("openshift-config-managed", "etc-pki-entitlement")
    for kind, name, target, fragment in [
        ("Secret", "openshifty", listed, "reserved"),
        ("ConfigMap", entitlement, listed, "reserved"),
        ("Secret", entitlement, (owner.namespace, listed[1]), "reserved"),
        ("Secret", "blank-name", (owner.namespace, " "), "refers to no Secret"),
        ("ConfigMap", "blank-namespace", ("", "name"), "refers to no ConfigMap"),
    ]:
        create_unadmitted(owner, shares.share(kind, name, *target))
        with refused("INVALID_ARGUMENT", fragment):
            publish(kind, name)

    owner.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": listed[0]}})
    secret = shares.backing("Secret", listed[1], {"key": "one"})
    secret["metadata"]["namespace"] = listed[0]
    owner.create(secret)
    owner.apply(shares.share("Secret", entitlement, *listed))
    publish("Secret", entitlement)
    owner.delete("SharedSecret", entitlement)
    owner.delete("SharedConfigMap", entitlement)


def test_the_review_is_upstreams(driver, make_offer, owner, consumer):
    def group(name):
        return {"kind": "Group", "name": name}

    me = shares.account(consumer.namespace)
    for api, subject, rule, allowed in [
        (consumer, group("system:serviceaccounts"), {}, True),
        (consumer, group(f"system:serviceaccounts:{consumer.namespace}"), {}, False),
        (consumer, group("system:authenticated"), {}, False),
        (consumer, shares.account(consumer.namespace, "other"), {}, False),
        (owner, me, {}, False),
        (consumer, me, {"verbs": ["get"]}, False),
        (consumer, me, {"resources": ["sharedconfigmaps"]}, False),
        (consumer, me, {"resourceNames": ["other"]}, False),
    ]:
        offer = make_offer(permitted=False)
        permit(api, offer.name, subject, offer.rule | rule)
        if allowed:
            driver.publish(offer)
        else:
            with refused("PERMISSION_DENIED"):
                driver.publish(offer)


def test_the_owner_must_let_the_daemon_read_the_one_object(worker, offer):
    with refused("INTERNAL", "must let Orlop get, list and watch"):
        worker.publish(offer)
    permit(offer.owner, "daemon", DAEMON, {"apiGroups": [""], "resources": ["secrets"],
                                           "resourceNames": [offer.name],
                                           "verbs": ["list", "watch"]})
    path = worker.publish(offer)
    offer.update({"key": "two"})
    wait_files(path, {"key": "two"})
    offer.revoke()
    wait_files(path, {})
    assert worker.counters() == (2, 1) and "Polling" not in str(worker.orlop.status())


def test_a_daemon_that_may_not_review_denies(sharing_plane, offer, make_driver):
    user = {"kind": "User", "name": "no-reviews"}
    permit(offer.owner, "no-reviews", user, {
        "apiGroups": [shares.GROUP, "storage.k8s.io"], "resources": ["*"],
        "verbs": ["get", "list", "watch"]}, cluster=True)
    kubeconfig = sharing_plane.kubeconfig(user=user["name"], groups=())
    driver = make_driver(config={"apply": False}, kubeconfig=kubeconfig)
    with refused("PERMISSION_DENIED", "subjectaccessreviews"):
        driver.publish(offer)


def test_repeats_succeed_and_count_once(driver, make_offer):
    offer, other = make_offer(), make_offer()
    request = request_for(driver, offer)
    path = Path(request["target_path"])
    for _ in range(3):
        driver.NodePublishVolume(**request)
    assert mounts_below(driver.orlop.directory) == [path] and driver.counters() == (1, 0)
    with refused("ALREADY_EXISTS"):
        driver.NodePublishVolume(**request_for(driver, other, target_path=str(path)))
    offer.revoke()
    with refused("PERMISSION_DENIED"):
        driver.NodePublishVolume(**request)

    for unknown_by_now in (path, path, path / "no/such/folder"):
        driver.unpublish(unknown_by_now)
    assert not path.exists() and driver.mounts() == []


def test_a_failed_mount_is_counted_announced_and_not_left_behind(driver, offer):
    request = request_for(driver, offer)
    path = Path(request["target_path"])
    path.symlink_to(driver.orlop.directory)
    with refused("INTERNAL", "not a directory"):
        driver.NodePublishVolume(**request)
    assert driver.counters() == (1, 1) and mounts_below(driver.orlop.directory) == []
    [event] = wait_for("the event", lambda: offer.consumer.list("Event"))
    assert (event["type"], event["reason"], event["involvedObject"]["name"]) == (
        "Warning", "FileSystemError", "pod")

    path.unlink()
    driver.NodePublishVolume(**request)
    assert files(path) == {"key": b"one"}


def test_a_retry_fills_a_mount_that_a_crash_left_empty(driver, offer):
    request = request_for(driver, offer)
    path = Path(request["target_path"])
    driver.NodePublishVolume(**request)
    driver.orlop.kill()
    (path / "..data").unlink()
    (path / "key").unlink()
    driver.orlop.start().wait_healthy()
    driver.NodePublishVolume(**request)
    assert files(path) == {"key": b"one"} and len(os.listdir(path)) == 3


def test_nothing_is_written_beneath_a_mount_that_is_gone(driver, offer):
    path, other = driver.publish(offer), driver.publish(offer)
    run("umount", path)
    offer.update({"key": "two"})
    wait_files(other, {"key": "two"})
    wait_for("the mount to be forgotten", lambda: len(driver.mounts()) == 1)
    assert os.listdir(path) == [] and stat.S_IMODE(path.stat().st_mode) == 0o750


def test_secret_bytes_stay_in_the_tmpfs(driver, owner, consumer):
    secret = "correct-horse-battery-staple-0123"
    offer = Offer(owner, consumer, {"key": secret})
    path = driver.publish(offer)
    orlop = driver.orlop
    texts = [orlop.cli(*command, *style).stdout for style in ([], ["--json"]) for command in (
        ["share", "list"], ["status"], ["metrics"],
        ["share", "check", f"sharedsecret/{offer.name}", "-n", consumer.namespace])]
    driver.unpublish(path)
    texts += [file.read_text() for file in orlop.directory.rglob("*") if file.is_file()]
    encoded = shares.backing("Secret", "", {"key": secret})["data"]["key"]
    assert orlop.log() in texts
    assert not any(secret in text or encoded in text for text in texts)


@pytest.mark.root
def test_a_sharing_daemon_dumps_no_core(sharing_plane, make_driver, make_orlop, offer):
    """/proc gives the files of a process that cannot be dumped to root's group."""
    def group_in_proc(orlop):
        return os.stat(f"/proc/{orlop.pid}/status").st_gid

    wrapper = ["setpriv", "--regid=1234", "--clear-groups", "--pdeathsig=KILL"]
    assert group_in_proc(make_orlop(config={"hostpath": False}, wrapper=wrapper)) == 1234
    assert group_in_proc(make_driver(sharing_plane, wrapper=wrapper).orlop) == 0

    # A check reads the values even while the gate is off.
    orlop = make_orlop(sharing_plane, wrapper=wrapper, config={
        "hostpath": False, "apply": False, "snapshotController": "off"}).wait_healthy()
    assert group_in_proc(orlop) == 1234
    assert "keys: 1" in orlop.cli("share", "check", f"sharedsecret/{offer.name}",
                                  "-n", offer.consumer.namespace, check=False).stdout
    assert group_in_proc(orlop) == 0


def refusal(api, obj):
    try:
        api.request("POST", api.path(obj["kind"]), obj, {"dryRun": "All"})
    except ApiError as error:
        assert "ValidatingAdmissionPolicy" in error.message
        return error.message
    return None


def admits(api, obj):
    return refusal(api, obj) is None


def test_admission_refuses_writable_volumes_and_reserved_names(driver, consumer):
    def pod(**csi):
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": {
            "containers": [{"name": "main", "image": "image"}],
            "automountServiceAccountToken": False,
            "volumes": [{"name": "empty", "emptyDir": {}},
                        {"name": "certs", "csi": {"driver": SHARE_DRIVER, **csi}}]}}

    wait_for("the pods' policy", lambda: not admits(consumer, pod()))
    assert "readOnly: true on volume certs" in refusal(consumer, pod())
    assert not admits(consumer, pod(readOnly=False))
    assert admits(consumer, pod(readOnly=True)) and admits(consumer, pod(driver="other.example"))
    for label in ({"csi.sharedresource.openshift.io/skip-validation": "true"}, {"runlevel": "0"},
                  {"openshift.io/run-level": "1"}):
        consumer.patch("Namespace", consumer.namespace, {"metadata": {"labels": label}})
        wait_for("the namespace to be skipped", lambda: admits(consumer, pod()))
        consumer.patch("Namespace", consumer.namespace,
                       {"metadata": {"labels": dict.fromkeys(label)}})
        wait_for("the namespace to count", lambda: not admits(consumer, pod()))

    name, listed = "openshift-etc-pki-entitlement", ("openshift-config-managed",
                                                     "etc-pki-entitlement")
    wait_for("the names' policy",
             lambda: not admits(consumer, shares.share("Secret", "openshiftx", *listed)))
    assert not admits(consumer, shares.share("ConfigMap", name, *listed))
    assert not admits(consumer, shares.share("Secret", name, "elsewhere", listed[1]))
    assert not admits(consumer, shares.share("Secret", name, listed[0], "other"))
    assert admits(consumer, shares.share("Secret", name, *listed))
    assert admits(consumer, shares.share("ConfigMap", "my-openshift", *listed))
