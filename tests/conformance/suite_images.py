"""Stand-ins for the suite's container images, made of the guest's own programs."""

import hashlib
import io
import json
import tarfile

from harness.guest_setup import Link, tar_of

_IDLE = ["sh", "-c", "trap exit TERM; sleep 1000000 & wait"]
# By the last part of the repository's name.
_COMMANDS = {
    "agnhost": {"Entrypoint": ["/agnhost"], "Cmd": ["pause"]},
    "busybox": {"Cmd": ["sh"]},
    "hello-populator": {"Entrypoint": ["/hello-populator"]},
    "jessie-dnsutils": {"Cmd": ["sh"]},
    "nginx": {"Cmd": _IDLE},
    "pause": {"Cmd": _IDLE},
}
_MORE_LAYERS = {"jessie-dnsutils": ["gnu.tar"], "hello-populator": ["populator.tar"]}
# The suite takes jessie-dnsutils for GNU dd, which busybox's shell would pass over for its own.
_GNU_FILES = {"/bin/dd": "/bin/dd", "/bin/sh": "/bin/dash", "/lib/libc.so.6":
              "/lib/x86_64-linux-gnu/libc.so.6",
              "/lib64/ld-linux-x86-64.so.2": "/lib64/ld-linux-x86-64.so.2"}


def _layer(files):
    """All its files are executable, and /tmp is open to all."""
    layer = io.BytesIO(tar_of(files, mode=0o755))
    with tarfile.open(fileobj=layer, mode="a") as archive:
        entry = tarfile.TarInfo("tmp")
        entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(entry)
    return layer.getvalue()


def import_images(guest, image_names, agnhost, populator):
    """Gives the guest an image under each of those names that the storage specs use."""
    applets = guest.run("busybox", "--list").stdout.split()
    base = {f"/bin/{applet}": Link("busybox") for applet in applets} | {
        "/bin/busybox": guest.read("/bin/busybox"), "/etc/passwd": "root:x:0:0::/:/bin/sh\n",
        "/etc/group": "root:x:0:\n", "/agnhost": agnhost}
    layers = {"base.tar": _layer(base),
              "gnu.tar": _layer({path: guest.read(source) for path, source in _GNU_FILES.items()}),
              "populator.tar": _layer({"/hello-populator": populator})}
    files, manifest = dict(layers), []
    for repository, command in _COMMANDS.items():
        used = ["base.tar", *_MORE_LAYERS.get(repository, ())]
        files[f"{repository}.json"] = json.dumps({
            "architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], **command},
            "rootfs": {"type": "layers", "diff_ids": [
                f"sha256:{hashlib.sha256(layers[name]).hexdigest()}" for name in used]}})
        manifest.append({"Config": f"{repository}.json", "Layers": used,
                         "RepoTags": [name for name in image_names if f"/{repository}:" in name]})
    guest.run("ctr", "--namespace", "k8s.io", "images", "import", "-",
              input=tar_of(files | {"manifest.json": json.dumps(manifest)}))
