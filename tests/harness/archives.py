"""An Orlop as the commands that move data meet it, and GNU tar as their counterpart."""

import io
import json
import os
import tarfile

from .csi import Driver
from .process import run
from .storage_node import CLAIM, PV
from .stores import wait_swept
from .trees import describe

FAITHFUL = ("--numeric-owner", "--xattrs", "--xattrs-include=*", "--acls")


def gnu_tar(*args, **options):
    """Requires it to succeed without a word on standard error."""
    __tracebackhide__ = True
    result = run("tar", "--warning=no-timestamp", *args, text=False,
                 env=os.environ | {"LC_ALL": "C"}, **options)
    assert result.stderr == b""
    return result.stdout


def archive_of(*entries, comment=None):
    """Each entry is (name, type, link or bytes), and perhaps pax records."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT,
                      pax_headers=comment and {"comment": comment}) as tar:
        for name, kind, value, *records in entries:
            info = tarfile.TarInfo(name)
            info.type, info.pax_headers = kind, records[0] if records else {}
            if kind == tarfile.REGTYPE:
                info.size = len(value)
                tar.addfile(info, io.BytesIO(value))
            else:
                info.linkname = value
                tar.addfile(info)
    return out.getvalue()


def file(name, data=b"changed", *records):
    return (name, tarfile.REGTYPE, data, *records)


def assert_refused(site, archive, reason, *flags):
    __tracebackhide__ = True
    result = site.volume("import", "-", f"{site.api.namespace}/new", "--size=1Mi", *flags,
                         input=archive, text=False, check=False)
    assert result.returncode == 1 and reason in result.stderr.decode(), result.stderr


def assert_nothing_left(site):
    assert site.volumes() == [] and site.api.list(CLAIM) == []


def is_real_write(request, method, resource):
    """Whether an ApiProxy's request is such a write, and no dry run."""
    return (request.method == method and resource in request.path.split("/")
            and "dryRun" not in request.target and b'"dryRun":["All"]' not in request.body)


class Site:
    """`api` is needed only for what makes claims."""

    def __init__(self, orlop, api=None):
        self.orlop, self.api, self.driver = orlop, api, Driver(orlop)

    def arguments(self, *args):
        """For a command that talks to the API server as well as to the daemon."""
        return [*args, "--kubeconfig", self.orlop.kubeconfig, "--socket", self.orlop.socket]

    def export(self, kind, name, *args):
        return self.orlop.cli(kind, "export", name, *args, text=False).stdout

    def volume(self, verb, *args, **options):
        return self.orlop.cli("volume", verb, *args, "--kubeconfig", self.orlop.kubeconfig,
                              **options)

    def take_in(self, source, claim, *args):
        """Imports bytes or a path, and returns the result."""
        options = {"input": source, "text": False} if isinstance(source, bytes) else {}
        return json.loads(self.volume("import", "-" if options else source,
                                      f"{self.api.namespace}/{claim}", "--json", *args,
                                      **options).stdout)

    def volume_of(self, claim):
        pv = self.api.get(PV, self.api.wait_bound(claim)["spec"]["volumeName"])
        return pv["spec"]["csi"]["volumeHandle"]

    def files(self, volume, **options):
        return self.driver.mounted(volume, **options)

    def describe(self, volume):
        with self.files(volume) as folder:
            return describe(folder)

    def volumes(self):
        """The ids on disk, once nothing is being built or removed."""
        wait_swept(self.orlop)
        return sorted(path.name for path in (self.orlop.state_dir / "volumes").iterdir())
