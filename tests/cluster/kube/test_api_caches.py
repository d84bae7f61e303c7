"""Lists and watches against a real API server, seen through cache_printer."""

import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest

from harness.control_plane import ControlPlane
from harness.objects import unique_name
from harness.process import free_port
from harness.relay import Relay
from harness.wait import wait_for


@pytest.fixture(scope="module")
def plane():
    """This module's own, since tests restart it. A watch cache would outlast a compaction, and
    answer 410 after every restart, where the client is to notice a restore by itself."""
    with ControlPlane(api_only=True, api_flags=["--watch-cache=false"]) as own:
        yield own


class Watched:
    """A namespace with the config maps a, b and c, cached through a relay."""

    def __init__(self, plane, relay, make_printer):
        self.plane, self.relay, self.user = plane, relay, unique_name("user")
        self.api = plane.new_namespace()
        for name in "abc":
            put(self.api, name, "1")
        self.kubeconfig = plane.kubeconfig(user=self.user, server=relay.url)
        self.printer = make_printer(self.kubeconfig, self.api.namespace)
        self.printer.wait_objects({"a": "1", "b": "1", "c": "1"})

    def change_unseen(self):
        self.relay.silence()
        put(self.api, "a", "2")
        self.api.delete("ConfigMap", "b")
        put(self.api, "d", "1")
        return {"a": "2", "c": "1", "d": "1"}

    def lists(self):
        return len(queries(self.plane, self.user, "list"))


@pytest.fixture
def watched(plane, cleanup, make_printer):
    return Watched(plane, cleanup.enter_context(Relay(plane.port)), make_printer)


def put(api, name, value, data=None):
    return api.apply({"apiVersion": "v1", "kind": "ConfigMap", "data": data,
                      "metadata": {"name": name, "labels": {"value": value}}})


def put_many(api, count, data=None):
    names = [f"item-{number}" for number in range(count)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: put(api, name, "1", data), names))
    return names


def queries(plane, user, verb):
    return [parse_qs(urlsplit(event["requestURI"]).query) for event in plane.requests(user)
            if event["verb"] == verb and event["objectRef"]["resource"] == "configmaps"]


def test_only_changes_of_kept_fields_are_reported(watched):
    put(watched.api, "a", "1", {"not": "kept"})
    put(watched.api, "b", "2")
    watched.api.delete("ConfigMap", "c")
    watched.printer.wait_objects({"a": "1", "b": "2"})
    assert watched.printer.changes()[3:] == [{"put": "b", "value": "2"}, {"gone": "c"}]
    [watch] = queries(watched.plane, watched.user, "watch")
    assert watch["allowWatchBookmarks"] == ["true"]
    assert 300 <= int(watch["timeoutSeconds"][0]) <= 600


def test_a_cut_connection_resumes_without_a_list(watched):
    expected = watched.change_unseen()
    watched.relay.cut()
    watched.printer.wait_objects(expected)
    assert watched.lists() == 1


def test_an_expired_version_is_listed_again(watched):
    expected = watched.change_unseen()
    watched.plane.compact_etcd()
    watched.relay.cut()
    watched.printer.wait_objects(expected)
    assert "too old" in watched.printer.log()
    assert watched.lists() == 2
    assert len(watched.printer.changes()) == 6, "the unchanged object was reported again"


@pytest.mark.parametrize("overtaken", [False, True], ids=["behind", "overtaken"])
def test_a_restored_etcd_is_listed_again(watched, overtaken):
    backup = watched.plane.back_up_etcd()
    for value in range(40):
        put(watched.api, "a", f"lost-{value}")
    watched.api.delete("ConfigMap", "b")
    put(watched.api, "lost", "1")
    watched.printer.wait_objects({"a": "lost-39", "c": "1", "lost": "1"})

    # Stopped, the client sees no outage, and only the lower revision gives the restore away.
    # Running, it sees the outage, and has nothing else to go by once the revision has caught up.
    if overtaken:
        watched.relay.target_port = free_port()
        watched.relay.cut()
        watched.printer.wait_state("Waiting", "Unreachable")
    watched.printer.process.signal(signal.SIGSTOP)
    try:
        watched.plane.restore_etcd(backup)
        for value in range(100 if overtaken else 0):
            put(watched.plane.admin, "elsewhere", str(value))
        watched.relay.target_port = watched.plane.port
    finally:
        watched.printer.process.signal(signal.SIGCONT)
    watched.printer.wait_objects({"a": "1", "b": "1", "c": "1"})


def test_another_cluster_is_listed_again(watched, control_plane):
    """The other cluster has passed the version, so it would accept the watch."""
    version = int(put(watched.api, "a", "1")["metadata"]["resourceVersion"])
    other = control_plane.api(watched.api.namespace)
    other.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other.namespace}})
    put(other, "new", "1")
    while int(put(other, "clock", "", {"at": unique_name("")})["metadata"]["resourceVersion"]) \
            < version:
        pass
    control_plane.kubeconfig(watched.kubeconfig, server=watched.relay.url)
    watched.relay.target_port = control_plane.port
    watched.relay.cut()
    watched.printer.wait_objects({"new": "1"})
    other.delete("Namespace", other.namespace)


def test_long_lists_come_in_compressed_pages(plane, cleanup, make_printer):
    api, user = plane.new_namespace(), unique_name("user")
    awkward = '"items":[{"]}\\" \\\\ \u00e9 ' * 20
    names = put_many(api, 1001, {"text": awkward})
    relay = cleanup.enter_context(Relay(plane.port))
    printer = make_printer(plane.kubeconfig(user=user, server=relay.url), api.namespace)
    printer.wait_objects(dict.fromkeys(names, "1"))
    assert relay.bytes_relayed < len(names) * len(awkward) / 2
    assert ["continue" in page for page in queries(plane, user, "list")] == [False, True, True]

    put(api, "largest", "1", {"text": "<" * 1000000})  # the server writes six bytes for each
    printer.wait_objects(dict.fromkeys([*names, "largest"], "1"))


def test_more_watches_than_one_connection_allows(control_plane, api, cleanup, make_printer):
    relay = cleanup.enter_context(Relay(control_plane.port))
    names = put_many(api, 200)
    printer = make_printer(control_plane.kubeconfig(server=relay.url), api.namespace, names=names)
    printer.wait_objects(dict.fromkeys(names, "1"))
    assert relay.connections == 3

    relay.cut()
    for name in names:
        put(api, name, "2")
    printer.wait_objects(dict.fromkeys(names, "2"))


def test_a_kind_that_comes_and_goes(plane, make_printer):
    printer = make_printer(plane.kubeconfig(), "default", resource=("test.orlop/v1", "things"))
    printer.wait_state("NotServed")
    plane.admin.create({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.test.orlop"},
        "spec": {"group": "test.orlop", "scope": "Namespaced",
                 "names": {"plural": "things", "kind": "Thing"},
                 "versions": [{"name": "v1", "served": True, "storage": True,
                               "schema": {"openAPIV3Schema": {"type": "object"}}}]}})
    wait_for("the definition to be in force", lambda: plane.admin.create({
        "apiVersion": "test.orlop/v1", "kind": "Thing",
        "metadata": {"name": "a", "labels": {"value": "1"}}}))
    printer.wait_objects({"a": "1"})

    plane.admin.delete("CustomResourceDefinition", "things.test.orlop")
    printer.wait_state("NotServed")
    assert printer.objects() == {}


def test_a_forbidden_kind_waits_for_its_role(plane, make_printer):
    api, account = plane.new_namespace(), unique_name("account")
    put(api, "a", "1")
    printer = make_printer(plane.kubeconfig(token=plane.token(account, cluster_role=None)),
                           api.namespace)
    assert 'cannot list resource "configmaps"' in printer.wait_state("Forbidden")
    plane.token(account)
    printer.wait_objects({"a": "1"})


def test_credentials_that_expire_are_read_again(plane, make_printer):
    """The server checks a certificate's dates on every request of a connection."""
    api, renewed = plane.new_namespace(), unique_name("user")
    resource = ("absent.orlop/v1", "things")  # so that the cache keeps asking
    kubeconfig = plane.kubeconfig(certificate=plane.ca.client("user",
                                                              not_after=timedelta(seconds=6)))
    printer = make_printer(kubeconfig, api.namespace, resource=resource)
    wait_for("the first connection", printer.states)
    plane.kubeconfig(kubeconfig, renewed)
    wait_for("a request with the new certificate", lambda: plane.requests(renewed))
    printer.wait_state("NotServed")


def test_a_graceful_restart(plane, make_printer):
    api = plane.new_namespace()
    put(api, "a", "1")
    printer = make_printer(plane.kubeconfig(), api.namespace)
    printer.wait_objects({"a": "1"})
    plane.restart_api_server(graceful=True)
    put(api, "a", "2")
    printer.wait_objects({"a": "2"})
    assert "the server asked for a new connection" in printer.log()
