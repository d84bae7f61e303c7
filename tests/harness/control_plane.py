"""A throwaway Kubernetes control plane made of the real programs, on loopback."""

import base64
import http.client
import json
import os
import shutil
import signal
from datetime import datetime, timezone

from .api import SERVER_NAME, Api, ignoring
from .kubeconfig import write_kubeconfig
from .mounts import remove_scratch_directory, scratch_directory
from .objects import unique_name
from .paths import kubernetes_binary
from .pki import Authority
from .process import Process, free_port, read_log
from .wait import wait_for

# Without the node lifecycle controller a Node stays as it was last written, and no pod is evicted.
CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "serviceaccount-token-controller",
)
WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")
START_TIMEOUT = 240
# Where a guest of the node tier reaches the API server.
ADDRESS_IN_GUEST = "10.0.2.100"

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None",
         "users": ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"]},
        {"level": "None", "users": ["admin"], "verbs": ["get", "list", "watch"]},
        {"level": "Metadata"},
    ],
}
_CLIENT_FLAGS = ("--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000",
                 "--kube-api-burst=4000")


class ControlPlane:
    """etcd, kube-apiserver, kube-controller-manager and kube-scheduler, with RBAC.

    api_only       start only etcd and the API server
    api_flags      more flags for the API server; a repeated flag overrides ours
    api_env        more environment variables for the API server
    controllers    more controllers to run, such as "deployment-controller"
    ca_key_type    the key type of the cluster's CA (see pki.KEY_TYPES)
    binder_seconds how often the volume binder looks at every object; only then does it retry a
                   conflict
    reaches_kubelets  lets the API server dial a node by its name, which has to be localhost

    `ca` issues certificates that the API server trusts; `admin` is an Api that may do anything.
    """

    def __init__(self, api_only=False, api_flags=(), controllers=(), ca_key_type="ec",
                 binder_seconds=3, api_env=None, reaches_kubelets=False):
        self.directory = scratch_directory("orlop-cluster")
        self.directory.chmod(0o700)
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca = Authority(self.directory, "cluster-ca", ca_key_type)
        self.serving_certificate = self.ca.server(["localhost", "127.0.0.1", ADDRESS_IN_GUEST])
        self.pods_ca = self.ca.cert  # what token Secrets get as ca.crt
        self.processes = {}
        self._api_only = api_only
        self._binder_seconds = binder_seconds
        self._api_flags = tuple(api_flags)
        # No node has an address of the type ExternalDNS, so the API server never dials out.
        self._kubelet_address_type = "Hostname" if reaches_kubelets else "ExternalDNS"
        if reaches_kubelets:
            client = self.ca.client("kube-apiserver")
            self._api_flags += (f"--kubelet-client-certificate={client.cert}",
                                f"--kubelet-client-key={client.key}")
        self._api_env = api_env
        self._controllers = (*CONTROLLERS, *controllers)
        self._etcd_port = free_port()
        self._own_certificate = self.ca.server([SERVER_NAME])
        self._token_key = self.ca.client("service-accounts", ()).key
        self._audit_log = self.directory / "audit.log"
        self.admin = self.api()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self):
        self._start_etcd()
        self.start_api_server()
        wait_for("the system namespaces", lambda: all(
            self.admin.get("Namespace", name) for name in ("default", "kube-system")))
        if not self._api_only:
            self._start_controllers()
        return self

    def close(self):
        for process in self.processes.values():
            process.kill()
        remove_scratch_directory(self.directory)

    def start_api_server(self, certificate=None, flags=()):
        """Starts the API server and waits until it is ready.

        certificate and flags hold for this start only. The harness and the controllers are
        shown a certificate of their own, so they go on working under a bad one.
        """
        serving, own = certificate or self.serving_certificate, self._own_certificate
        policy = self.directory / "audit-policy.json"
        policy.write_text(json.dumps(_AUDIT_POLICY))
        server = self._spawn("kube-apiserver", [
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1", f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={serving.cert}", f"--tls-private-key-file={serving.key}",
            f"--tls-sni-cert-key={own.cert},{own.key}:{SERVER_NAME}",
            f"--client-ca-file={self.ca.cert}", "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._token_key}",
            f"--service-account-signing-key-file={self._token_key}",
            f"--kubelet-preferred-address-types={self._kubelet_address_type}",
            "--enable-admission-plugins=NodeRestriction",
            # Only the node lifecycle controller would lift this plugin's taint.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--allow-privileged", "--enable-priority-and-fairness=false", "--profiling=false",
            "--shutdown-send-retry-after", "--shutdown-watch-termination-grace-period=1s",
            f"--audit-policy-file={policy}", f"--audit-log-path={self._audit_log}",
            "--audit-log-maxsize=100000", *self._api_flags, *flags], env=self._api_env)

        def ready():
            server.require_running()
            return self.admin.request("GET", "/readyz") == "ok"

        wait_for("the API server to be ready", ready, START_TIMEOUT)

    def stop_api_server(self, graceful=False):
        server = self.processes.pop("kube-apiserver")
        if graceful:
            server.stop(timeout=120)
        else:
            server.kill()

    def restart_api_server(self, certificate=None, flags=(), graceful=False):
        self.stop_api_server(graceful)
        self.start_api_server(certificate, flags)

    def compact_etcd(self):
        """Drops all history. Watches from an older version then get 410 Gone, unless the API
        server's own cache still covers them: restart it, or run it with --watch-cache=false."""
        key = base64.b64encode(b"/compaction-marker").decode()
        revision = self._etcd("kv/put", {"key": key})["header"]["revision"]
        self._etcd("kv/compaction", {"revision": revision, "physical": True})

    def back_up_etcd(self):
        """Returns a copy of etcd's data, for restore_etcd()."""
        etcd = self.processes["etcd"]
        etcd.signal(signal.SIGSTOP)
        try:
            return shutil.copytree(self.directory / "etcd", self.directory / unique_name("backup"))
        finally:
            etcd.signal(signal.SIGCONT)

    def restore_etcd(self, backup):
        """Takes the cluster back to a backup, revision and all. This uses the backup up."""
        for process in self.processes.values():
            process.kill()
        shutil.rmtree(self.directory / "etcd")
        backup.rename(self.directory / "etcd")
        self.start()

    def wipe_etcd(self):
        """Loses the whole database. The certificates and the address stay."""
        for process in self.processes.values():
            process.kill()
        shutil.rmtree(self.directory / "etcd")
        self.start()

    def api(self, namespace="default", user="admin", groups=("system:masters",)):
        certificate = self.ca.client(user, groups)
        return Api(self.port, self.ca.cert, certificate, self._own_kubeconfig(certificate),
                   namespace)

    def new_namespace(self, prefix="test"):
        """Makes a namespace that is ready for pods, and returns an admin's Api for it."""
        name = unique_name(prefix)
        self.admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        with ignoring(409):
            self.admin.create({"apiVersion": "v1", "kind": "ServiceAccount",
                               "metadata": {"name": "default", "namespace": name}})
        return self.api(name)

    def token(self, account, namespace="kube-system", cluster_role="cluster-admin", seconds=3600):
        """A token of the user system:serviceaccount:NAMESPACE:ACCOUNT. The account is made
        if need be, and bound to cluster_role unless that is None."""
        self.admin.apply({"apiVersion": "v1", "kind": "ServiceAccount",
                          "metadata": {"name": account, "namespace": namespace}})
        if cluster_role:
            self.admin.apply({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
                "metadata": {"name": f"{namespace}-{account}-{cluster_role}"},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole",
                            "name": cluster_role},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]})
        path = self.admin.path("ServiceAccount", account, namespace, "token")
        reply = self.admin.request("POST", path, {"spec": {"expirationSeconds": seconds}})
        return reply["status"]["token"]

    def kubeconfig(self, path=None, user="orlop", groups=("system:masters",), **options):
        """Writes a kubeconfig and returns its path. Options as for write_kubeconfig(); without
        `certificate` or `token` among them, it holds a new certificate of this user."""
        if "certificate" not in options and "token" not in options:
            options["certificate"] = self.ca.client(user, groups)
        return write_kubeconfig(path or self.directory / unique_name("kubeconfig"),
                                **{"server": self.url, "ca": self.ca.cert, **options})

    def requests(self, user, since=None):
        """The audit events of a user's requests, one each, oldest first. since is a now()."""
        events = {}
        for line in read_log(self._audit_log).splitlines(keepends=True):
            if line.endswith("\n") and user in line:
                event = json.loads(line)
                if (event["user"].get("username") == user
                        and event["requestReceivedTimestamp"] >= (since or "")):
                    events[event["auditID"]] = event
        return list(events.values())

    def writes(self, user, since=None):
        """A user's write requests, refused ones too, as "VERB URI STATUS" lines."""
        return [f"{event['verb']} {event['requestURI']} {event['responseStatus']['code']}"
                for event in self.requests(user, since) if event["verb"] in WRITE_VERBS]

    @staticmethod
    def now():
        """The present moment, as the audit log writes it."""
        return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def log(self, program, last_lines=None):
        return read_log(self.directory / f"{program}.log", last_lines)

    def _own_kubeconfig(self, certificate):
        return self.kubeconfig(certificate=certificate,
                               cluster_fields={"tls-server-name": SERVER_NAME})

    def _spawn(self, name, flags, program=None, env=None):
        # Rarer garbage collection saves much of these programs' start-up time.
        self.processes[name] = Process([program or kubernetes_binary(name), *flags],
                                       self.directory / f"{name}.log",
                                       {"PATH": os.environ["PATH"], "GOGC": "300", **(env or {})})
        return self.processes[name]

    def _start_etcd(self):
        clients, peers = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{free_port()}"
        etcd = self._spawn("etcd", [
            f"--data-dir={self.directory / 'etcd'}", "--unsafe-no-fsync",
            f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}"], program="etcd")
        wait_for("etcd", lambda: etcd.require_running() or self._etcd("maintenance/status", {}),
                 START_TIMEOUT)

    def _etcd(self, call, body):
        connection = http.client.HTTPConnection("127.0.0.1", self._etcd_port, timeout=60)
        try:
            connection.request("POST", f"/v3/{call}", json.dumps(body))
            response = connection.getresponse()
            assert response.status == 200, f"etcd {call}: {response.read()!r}"
            return json.load(response)
        finally:
            connection.close()

    def _start_controllers(self):
        def kubeconfig_flag(program):
            return f"--kubeconfig={self._own_kubeconfig(self.ca.client(f'system:{program}'))}"

        manager = self._spawn("kube-controller-manager", [
            kubeconfig_flag("kube-controller-manager"), *_CLIENT_FLAGS,
            f"--controllers={','.join(self._controllers)}", f"--root-ca-file={self.pods_ca}",
            f"--service-account-private-key-file={self._token_key}",
            f"--flex-volume-plugin-dir={self.directory / 'flex'}",
            f"--pvclaimbinder-sync-period={self._binder_seconds}s"])
        scheduler = self._spawn("kube-scheduler",
                                [kubeconfig_flag("kube-scheduler"), *_CLIENT_FLAGS])

        def working():
            manager.require_running()
            scheduler.require_running()
            return self.admin.get("ServiceAccount", "default")

        wait_for("the controller manager to work", working, START_TIMEOUT)
