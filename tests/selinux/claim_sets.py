"""A directory, an image and a raw block claim, and a pod that has all three."""

from harness import objects
from harness.guest import pod
from harness.selinux import at_level

# kind: (class, volume mode)
KINDS = {"directory": ("orlop", None), "image": ("orlop-image", None),
         "block": ("orlop-image", "Block")}
WRITER_LEVEL, OTHER_LEVEL = "s0:c1,c2", "s0:c3,c4"
# A snapshot has to pause or freeze it.
BUSY = """
    exec 3>>/directory/busy 4>>/image/busy
    while :; do echo more >&3; echo more >&4; sleep 0.2; done"""


def create_claims(api, name, source=None, of=None):
    """NAME-KIND for each kind. `source` is from_snapshot or from_claim, and names OF-KIND."""
    for kind, (class_name, mode) in KINDS.items():
        api.create(objects.claim(f"{name}-{kind}", class_name, "32Mi", mode=mode,
                                 **({source: f"{of}-{kind}"} if source else {})))


def start_pod(api, name, level, script=None, read_only=False):
    """It has the claims of its name at /directory, /image and /dev/raw."""
    pod_object = pod(name, {f"/{kind}": f"{name}-{kind}" for kind in ("directory", "image")},
                     script, devices={"/dev/raw": f"{name}-block"})
    for volume in pod_object["spec"]["volumes"]:
        volume["persistentVolumeClaim"]["readOnly"] = read_only
    api.create(at_level(pod_object, level))


def write(guest, api, name, word):
    guest.exec(api, name, f"""
        for top in /directory /image; do
            mkdir -p $top/below
            echo {word} >$top/below/file
            ln -sf below/file $top/link
        done
        echo {word} | dd of=/dev/raw conv=fsync status=none
        sync""")


def expect(guest, api, name, word):
    __tracebackhide__ = True
    output = guest.exec(api, name, "ls /directory/below /image/below >/dev/null; "
                                   "cat /directory/link /image/link; head -n 1 /dev/raw").stdout
    assert output.split() == [word] * len(KINDS)


def start_writer(guest, api, script=None):
    create_claims(api, "writer")
    start_pod(api, "writer", WRITER_LEVEL, script)
    write(guest, api, "writer", "first")


def expect_copies_serve_other_pods(guest, api):
    """The claims of "user" and "reader" hold what the writer wrote first. The container runtime
    relabels the files for the user, but not for the reader."""
    start_pod(api, "user", OTHER_LEVEL)
    start_pod(api, "reader", OTHER_LEVEL, read_only=True)
    for name in ("user", "reader"):
        expect(guest, api, name, "first")
    write(guest, api, "user", "own")
    expect(guest, api, "user", "own")
    assert guest.pod_context(api, "user").endswith(f":container_t:{OTHER_LEVEL}")
