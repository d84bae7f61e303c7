"""What the packages hold. They are only unpacked here; the guest installs the .deb."""

import subprocess

import pytest

from harness import packages
from harness.paths import ROOT
from harness.process import run

ELF_MACHINES = {"x86_64": 62, "aarch64": 183}


@pytest.mark.parametrize("arch, debian_arch", [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_every_format_holds_what_make_installs(package, tls, tmp_path, arch, debian_arch):
    installed, tar, deb, rpm = (tmp_path / name for name in ("installed", "tar", "deb", "rpm"))
    packages.make("install", tls, f"ARCH={arch}", f"DESTDIR={installed}")
    expected = packages.files_below(installed)
    assert int.from_bytes(expected["usr/bin/orlop"][1][18:20], "little") == ELF_MACHINES[arch]

    tar.mkdir()
    rpm.mkdir()
    deb_file, rpm_file = package(f"*_{debian_arch}.deb"), package(f"*.{arch}.rpm")
    run("tar", "-xpf", package(f"*-{arch}.tar.gz"), "-C", tar)
    run("dpkg-deb", "--extract", deb_file, deb)
    subprocess.run(["cpio", "--quiet", "-id"], cwd=rpm, check=True,
                   input=subprocess.check_output(["rpm2cpio", rpm_file]))
    for folder in (tar, deb, rpm):
        assert packages.files_below(folder) == expected, folder.name

    assert run("dpkg-deb", "--field", deb_file, "Architecture").stdout.strip() == debian_arch
    header = run("rpm", "--dbpath", tmp_path / "db", "-qp", rpm_file, "--queryformat",
                 "%{ARCH} %{POSTINPROG}\n%{POSTIN}\n%{PREUN}").stdout.split("\n", 1)
    assert header[0] == f"{arch} /bin/sh" and "then removing" in header[1]
    run("sh", "-n", input=header[1])


def test_the_checksums_cover_all_six_packages(package):
    result = run("sha256sum", "--check", "SHA256SUMS", cwd=package("SHA256SUMS").parent)
    assert result.stdout.count(": OK") == 6


def test_the_rpm_acts_when_container_selinux_is_installed(package, tmp_path):
    first, *script = run("rpm", "--dbpath", tmp_path, "-qp", "--triggers",
                         package("*.x86_64.rpm")).stdout.splitlines()
    assert first == "triggerin scriptlet (using /bin/sh) -- container-selinux"
    assert script[-1] == "container_policy_installed"
    run("sh", "-n", input="\n".join(script))


def test_fish_completes_commands_and_flags(package):
    def complete(line):
        output = run("fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]",
                     ROOT / "build/share/orlop.fish", line).stdout
        return [row.split("\t")[0] for row in output.splitlines()]

    assert complete("orlop vol") == ["volume"]
    assert complete("orlop volume li") == ["list"]
    assert complete("orlop run --kubec") == ["--kubeconfig"]
    assert complete("orlop run --config /et") == ["/etc/"]
    assert complete("orlop run --node-name /et") == []
