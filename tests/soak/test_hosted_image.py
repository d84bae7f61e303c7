"""containerd imports the image, and a kubelet runs and probes the bundle's own Deployment.

The emulated node belongs to the management cluster. The hosted cluster has no node.
"""

from harness import guest_setup
from harness.applying import Applier
from harness.control_plane import ADDRESS_IN_GUEST
from harness.guest import TIMEOUT, Guest
from harness.hosted import (CONTROLLER, IMAGE, PRIORITY_CLASS, Image, build_image,
                            hosting_namespace, kubeconfig_secret)
from harness.other_driver import OtherDriver
from harness.wait import wait_for

PODS_GATEWAY = "10.42.0.1"
HOSTED_PORT = 6444


def test_the_deployment_runs_from_the_archive(make_control_plane, cleanup, diagnostics, tmp_path):
    management = make_control_plane(controllers=("deployment-controller", "replicaset-controller"))
    hosted = make_control_plane()
    archive = tmp_path / "image.tar"
    build_image(archive)
    node = cleanup.enter_context(Guest(
        management, orlop=False,
        files={"/var/cache/image.tar": archive, **guest_setup.pod_network_files()},
        forwards=[f"guestfwd=tcp:{ADDRESS_IN_GUEST}:{HOSTED_PORT}"
                  f"-cmd:socat -lf/dev/null - TCP:127.0.0.1:{hosted.port},,nodelay"]))
    diagnostics.append(("the node", node.report))
    ctr = ("ctr", "--namespace", "k8s.io", "images")
    node.run(*ctr, "import", "/var/cache/image.tar")
    assert Image(archive).descriptor["digest"] in node.run(*ctr, "list", f"name=={IMAGE}").stdout

    host = hosting_namespace(management, "clusters-edge")
    host.create(PRIORITY_CLASS)
    host.create(kubeconfig_secret(hosted.kubeconfig(
        server=f"https://{PODS_GATEWAY}:{HOSTED_PORT}",
        cluster_fields={"tls-server-name": "localhost"}).read_text()))
    applier = Applier(tmp_path, hosted)
    flags = ("--management-kubeconfig", management.kubeconfig(),
             "--management-namespace", host.namespace, "--image", f"orlop={IMAGE}")
    applier.apply(*flags)
    pod = wait_for("the pod", lambda: host.list("Pod")[0])
    diagnostics.append(("the pod", lambda: host.describe("Pod", pod["metadata"]["name"])))
    diagnostics.append(("its log", lambda: node.pod_log(host, pod["metadata"]["name"])))

    # Nothing leads from the pod to the hosted cluster yet.
    wait_for("a failed readiness probe", lambda: any(
        "statuscode: 503" in each["message"] for each in host.events(pod, "Unhealthy")), TIMEOUT)
    assert applier.apply(*flags).state("SnapshotAvailable") == ("False", "Deploying")
    node.run("systemd-run", f"--socket-property=ListenStream={HOSTED_PORT}",
             "/lib/systemd/systemd-socket-proxyd", f"{ADDRESS_IN_GUEST}:{HOSTED_PORT}")
    host.wait("Deployment", CONTROLLER, "be available",
              lambda obj: obj["status"]["availableReplicas"], timeout=TIMEOUT)
    applier.apply(*flags, "--wait")

    other = OtherDriver(hosted.new_namespace())
    other.bound_claim("data")
    other.ready_snapshot("first", "data", other.snapshot_class())
    status = node.sh('cat "/proc/$(pidof orlop)/status"')
    assert "Uid:\t65532\t" in status and f"CapBnd:\t{0:016}" in status and "Seccomp:\t2" in status
    [container] = host.get("Pod", pod["metadata"]["name"])["status"]["containerStatuses"]
    assert container["restartCount"] == 0
