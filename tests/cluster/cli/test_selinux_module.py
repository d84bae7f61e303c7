"""The packages' scripts and the SELinux module, with a real semodule on a policy store of the
test's own. No policy is ever loaded into the kernel."""

import os
import re
import shlex
import shutil

import pytest

from harness.paths import ROOT
from harness.process import run

# As much of Fedora's policy as the module refers to: names alone, and one rule.
BASE = """
(mls true) (sensitivity s0) (sensitivityorder (s0)) (category c0) (categoryorder (c0))
(sensitivitycategory s0 (c0)) (user system_u) (role object_r) (userrole system_u object_r)
(userlevel system_u (s0)) (userrange system_u ((s0) (s0)))
(sid kernel) (sidorder (kernel)) (sidcontext kernel (system_u object_r kernel_t ((s0) (s0))))
(class process (transition dyntransition)) (class process2 (nnp_transition)) (class dir (create))
(class file (read write)) (class fd (use)) (class sock_file (getattr write))
(class unix_stream_socket (connectto))
(classorder (process process2 dir file fd sock_file unix_stream_socket))
(type kernel_t) (type init_t) (type unconfined_service_t) (type var_lib_t)
(roletype object_r kernel_t) (allow kernel_t self (fd (use)))
"""
CONTAINER = """
(type container_runtime_t) (type container_file_t) (type container_var_lib_t)
(roletype object_r container_file_t)
"""
STORE_LABEL = "system_u:object_r:container_file_t:s0"
SBIN = f"{os.environ['PATH']}:/usr/sbin:/sbin"


class System:
    """A root directory with SELinux's tools, and at first no policy. Its restorecon finds the
    store mislabelled until that has been relabelled, and it has no systemd."""

    def __init__(self, root):
        self.root = root
        for name in ("bin", "etc/selinux", "var/lib/selinux"):
            (root / name).mkdir(parents=True)
        (root / "etc/selinux/config").write_text("SELINUXTYPE=targeted\n")
        self._relabelled = root / "relabelled"
        self._relabelled.touch()
        semodule = shutil.which("semodule", path=SBIN)
        self._tool("semodule", f"exec {semodule} --noreload --path {shlex.quote(str(root))} "
                               '--store targeted "$@"')
        log = shlex.quote(str(self._relabelled))
        self._tool("restorecon", f'if [ "$1" != -n ]; then echo "$*" >>{log}; '
                                 f'elif [ ! -s {log} ]; then echo Would relabel; fi')
        self._tool("systemctl", "exit 1")

    def _tool(self, name, script):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.root / "bin" / name).chmod(0o755)

    def semodule(self, *args):
        return run(self.root / "bin/semodule", *args).stdout.split()

    def add_module(self, name, text):
        (self.root / f"{name}.cil").write_text(text)
        self.semodule("--install", self.root / f"{name}.cil")

    def hook(self, name):
        script = (ROOT / "board/package/hooks.sh").read_text().replace(
            "/usr/share/selinux/packages", shlex.quote(str(ROOT / "board")))
        result = run("sh", "-c", f"{script}\n{name}",
                     env={"PATH": f"{self.root}/bin:/usr/bin:/bin"})
        assert "SELinux" not in result.stderr

    def label(self, path, kind):
        contexts = self.root / "etc/selinux/targeted/contexts/files/file_contexts"
        return run(shutil.which("matchpathcon", path=SBIN), "-n", "-f", contexts, "-m", kind,
                   path).stdout.strip()

    def has_store_label(self):
        return self.label("/var/lib/orlop", "dir") == STORE_LABEL

    def relabellings(self):
        return self._relabelled.read_text().splitlines()


@pytest.fixture
def system(tmp_path):
    return System(tmp_path)


@pytest.mark.parametrize("kubelet_type", ["", "(type kubelet_t)"])
def test_the_store_is_labelled_but_not_what_pods_have_written(system, kubelet_type):
    system.add_module("base", BASE)
    system.add_module("container", CONTAINER + kubelet_type)
    system.hook("installed")
    for items in ("/var/lib/orlop/volumes", "/var/lib/orlop/snapshots"):
        assert system.label(f"{items}/id/record.json", "file") == STORE_LABEL
        assert system.label(f"{items}/id/data", "file") == STORE_LABEL
        assert system.label(f"{items}/id/data", "dir") == "<<none>>"
        assert system.label(f"{items}/id/data/a/b", "file") == "<<none>>"


def test_a_store_that_is_older_than_the_module_is_relabelled_once(system):
    system.add_module("base", BASE)
    system.add_module("container", CONTAINER)
    for hook in ("installed", "replaced"):
        system.hook(hook)
        assert system.relabellings() == ["-R /var/lib/orlop"]


def test_the_container_types_may_come_later_and_go_again(system):
    system.add_module("base", BASE)
    system.hook("installed")
    assert not system.has_store_label()
    system.add_module("container", CONTAINER)
    assert system.has_store_label()
    system.semodule("--remove", "container")
    system.hook("removing")
    assert system.semodule("--list-modules") == ["base"]


def test_the_whole_policy_may_come_later(system):
    system.hook("installed")
    assert system.relabellings() == []
    system.add_module("base", BASE)
    system.add_module("container", CONTAINER)
    system.hook("container_policy_installed")
    assert system.has_store_label() and system.relabellings() == ["-R /var/lib/orlop"]


def test_the_containerfile_has_its_bind_mounts_relabelled():
    mounts = re.findall(r"--mount=(type=bind\S*)", (ROOT / "board/bootc/Containerfile").read_text())
    assert mounts and all("z" in options.split(",") for options in mounts)
