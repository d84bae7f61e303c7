"""What a normal user runs: pods that leave their user and security settings to MicroShift."""

from harness import objects
from harness.wait import wait_for
from microshift_node import TIMEOUT

CLASSES = ("orlop", "orlop-image")


def create_app(api, name, from_snapshots_of=None):
    """A pod with a claim of each class, mounted at /CLASS. The first names no class."""
    for class_name in CLASSES:
        api.create(objects.claim(
            f"{name}-{class_name}", None if class_name == "orlop" else class_name, "32Mi",
            from_snapshot=from_snapshots_of and f"{from_snapshots_of}-{class_name}"))
    api.create(objects.pod(name, {f"/{each}": f"{name}-{each}" for each in CLASSES},
                           {"terminationGracePeriodSeconds": 2}))


def delete_app(api, name):
    objects_of_app = [("Pod", name),
                      *(("PersistentVolumeClaim", f"{name}-{each}") for each in CLASSES)]
    for kind, object_name in objects_of_app:
        api.delete(kind, object_name)
    for kind, object_name in objects_of_app:
        api.wait_gone(kind, object_name, timeout=TIMEOUT)


def wait_running(api, pod):
    return api.wait("Pod", pod, "run", timeout=TIMEOUT,
                    test=lambda obj: obj["status"]["containerStatuses"][0]["state"]["running"])


def run_in(api, pod, script):
    """Returns the script's output. After a start the pod shows as running before it does."""
    __tracebackhide__ = True
    wait_running(api, pod)
    wait_for(f"{pod} to take a command", lambda: api.kubectl(
        "exec", pod, "--", "sh", "-c", ":", timeout=TIMEOUT), TIMEOUT, interval=5)
    return api.kubectl("exec", pod, "--", "sh", "-ec", script, timeout=TIMEOUT).stdout


def write_note(api, pod, text):
    run_in(api, pod, f"echo {text} | tee /orlop/note /orlop-image/note; sync")


def notes(api, pod):
    """The note in each of the pod's volumes."""
    return run_in(api, pod, "cat /orlop/note /orlop-image/note").split()


def take_snapshots(api, app):
    for class_name in CLASSES:
        api.create(objects.snapshot(f"{app}-{class_name}", f"{app}-{class_name}"))
    for class_name in CLASSES:
        api.wait_ready_to_use(f"{app}-{class_name}", timeout=TIMEOUT)
