"""A real Kubernetes node: an emulated machine with systemd, containerd, a kubelet and Orlop."""

from . import guest_setup, objects
from .control_plane import ADDRESS_IN_GUEST
from .machine import TIMEOUT, Machine

USER = 1000
FS_GROUP = 2000

# The program of each runtime handler in containerd.toml. Debian's runc is the default.
RUNTIMES = {"runc": "runc", "current-runc": "/opt/runc/bin/runc", "crun": "crun"}


def pod(name, claims=(), script=None, programs=False, devices=None, user=USER, fs_group=FS_GROUP,
        spec=None, runtime=None, **metadata):
    """A non-root pod for the guest. It runs the shell script, if any, and then idles.

    claims    as for objects.pod()
    script    runs under `sh -e` at every start of the container, so after a reboot too
    programs  mount the guest's /usr, for python3 (with sqlite3), initdb, postgres and psql
    devices   a dict from device path to the name of a raw block claim
    runtime   one of RUNTIMES, after Guest.offer_runtimes()
    """
    result = objects.pod(name, claims, {
        "hostNetwork": True, "terminationGracePeriodSeconds": 2,
        "securityContext": {"runAsUser": user, "runAsGroup": user, "runAsNonRoot": user != 0,
                            "fsGroup": fs_group}}, **metadata)
    container, volumes = result["spec"]["containers"][0], result["spec"]["volumes"]
    if script:
        # The kubelet would expand $(NAME) and $$ in a command; $$ stands for one dollar sign.
        container["command"] = ["sh", "-ec", "trap exit TERM\n" + script.replace("$", "$$")
                                + "\nsleep 1000000 & wait"]
    if programs:
        volumes.append({"name": "usr", "hostPath": {"path": "/usr"}})
        container["volumeMounts"].append({"name": "usr", "mountPath": "/usr", "readOnly": True})
    for index, (path, claim) in enumerate((devices or {}).items()):
        volumes.append({"name": f"device-{index}", "persistentVolumeClaim": {"claimName": claim}})
        container.setdefault("volumeDevices", []).append(
            {"name": f"device-{index}", "devicePath": path})
    if runtime:
        result["spec"]["runtimeClassName"] = runtime
    result["spec"] |= spec or {}
    return result


class Guest(Machine):
    """A node of control_plane, which is all that it can reach. `with Guest(...)` boots, and
    returns when the node is Ready.

    files           more files to have in place at first boot
    kubelet_config  overrides of the KubeletConfiguration
    orlop           False leaves Orlop out

    The other options are Machine's.
    """

    def __init__(self, control_plane, disks=(), files=None, kubelet_config=None, orlop=True,
                 node_name="edge", memory_mib=2048, forwards=()):
        self.control_plane = control_plane
        self.node_name = node_name
        to_api_server = (f"guestfwd=tcp:{ADDRESS_IN_GUEST}:{guest_setup.API_PORT_IN_GUEST}"
                         f"-cmd:socat -lf/dev/null - TCP:127.0.0.1:{control_plane.port},,nodelay")
        super().__init__(guest_setup.node_files(control_plane, node_name, kubelet_config or {})
                         | (guest_setup.orlop_files() if orlop else {}) | (files or {}),
                         disks, [to_api_server, *forwards], memory_mib)

    def wait_ready(self):
        """Waits until the kubelet of this very boot reports Ready."""
        boot_id = self.read("/proc/sys/kernel/random/boot_id").decode().strip()
        self.control_plane.admin.wait("Node", self.node_name, "be Ready", lambda node: (
            node["status"]["nodeInfo"]["bootID"] == boot_id
            and any(condition["type"] == "Ready" and condition["status"] == "True"
                    for condition in node["status"]["conditions"])), timeout=TIMEOUT)
        self.run("systemctl", "start", "import-image.service")

    def offer_runtimes(self):
        """Makes a RuntimeClass for each of RUNTIMES."""
        for name in RUNTIMES:
            self.control_plane.admin.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
                                            "metadata": {"name": name}, "handler": name})

    def wait_running(self, api, pod_name):
        """Returns the id of the pod's first container once that runs in this boot."""
        __tracebackhide__ = True
        return _container_id(self._running_pod(api, pod_name))

    def _running_pod(self, api, pod_name):
        __tracebackhide__ = True
        absent = set()

        def runs_here(obj):
            status = obj["status"]["containerStatuses"][0]
            if "running" not in status["state"] or _container_id(obj) in absent:
                return False
            # After a reboot the API server goes on showing the container from before.
            state = f"{_runtime_root(obj)}/{_container_id(obj)}"
            if self.run("test", "-d", state, check=False).returncode:
                absent.add(_container_id(obj))
            return _container_id(obj) not in absent

        return api.wait("Pod", pod_name, "run", runs_here, timeout=TIMEOUT)

    def exec(self, api, pod_name, script, **options):
        """Like `kubectl exec`: runs a script under `sh -e` in the pod's container, with its user
        and cgroup, once that runs. Returns the finished process; options as for run()."""
        __tracebackhide__ = True
        running = self._running_pod(api, pod_name)
        return self.run(RUNTIMES[_runtime(running)], "--root", _runtime_root(running), "exec",
                        _container_id(running), "sh", "-ec", script, **options)

    def pod_log(self, api, pod_name):
        """What the pod's containers have printed."""
        lines = self.sh('cat /var/log/pods/"$1"_"$2"_*/*/*.log', api.namespace, pod_name)
        return "".join(line.split(" ", 3)[3] for line in lines.splitlines(keepends=True))


def _runtime(pod_object):
    return pod_object["spec"].get("runtimeClassName", "runc")


def _runtime_root(pod_object):
    return f"/run/containerd/{_runtime(pod_object)}/k8s.io"


def _container_id(pod_object):
    return pod_object["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
