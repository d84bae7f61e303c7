"""`make install` and the files in board/. tests/packages has the slow checks."""

import gzip
import json
import re
import shutil
import tomllib

import pytest
import yaml

from harness import packages
from harness.orlop import run_orlop
from harness.paths import CACHE, ROOT
from harness.process import run

GREENBOOT_CHECK = "lib/greenboot/check/required.d/50_orlop.sh"


@pytest.fixture(scope="module")
def usr(tmp_path_factory):
    root = tmp_path_factory.mktemp("an image")
    packages.make("install", f"DESTDIR={root}")
    return root / "usr"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation whose units name a binary that exists."""
    folder = tmp_path_factory.mktemp("prefix")
    packages.make("install", f"PREFIX={folder}")
    return folder


@pytest.fixture(scope="module")
def flags_by_command():
    names = re.findall(r"(?m)^  ([a-z-]+(?: [a-z-]+)?)  ", run_orlop("--help").stdout)
    assert {"run", "volume list"} <= set(names)
    return {name: re.findall(r"(?m)^  (?:-\w, |    )(--[\w-]+)",
                             run_orlop(*name.split(), "--help").stdout) for name in names}


def test_destdir_and_prefix(usr, prefix):
    assert [path.name for path in usr.parent.iterdir()] == ["usr"]
    usual, moved = packages.files_below(usr), packages.files_below(prefix)
    assert usual["bin/orlop"] == (0o755, (ROOT / "build/orlop").read_bytes())
    assert {name for name, (mode, _) in usual.items() if mode != 0o644} == {
        "bin/orlop", GREENBOOT_CHECK}
    assert moved == {
        name: (mode, text.replace(b"/usr/bin/orlop", bytes(prefix / "bin/orlop"))
               if name.startswith("lib/") else text) for name, (mode, text) in usual.items()}
    assert moved != usual


@pytest.mark.parametrize("bad", ["relative", "/with space", "/a|b"])
def test_a_prefix_that_would_break_the_units_is_refused(tmp_path, bad):
    result = run("tools/install-files", "build/orlop", tmp_path, bad, cwd=ROOT, check=False)
    assert result.returncode == 2 and "PREFIX must be" in result.stderr
    assert not list(tmp_path.iterdir())


def test_systemd_has_nothing_to_say_about_the_units(prefix, tmp_path):
    def verify(*units):
        result = run("systemd-analyze", "verify", "--man=no", *units, check=False)
        return result.returncode, result.stdout + result.stderr

    folder = prefix / "lib/systemd/system"
    assert verify(*folder.iterdir()) == (0, "")
    misspelt = tmp_path / "orlop.service"
    misspelt.write_text((folder / "orlop.service").read_text().replace("Restart=", "Restrat="))
    assert "Restrat" in verify(misspelt)[1]


def system_calls(*names):
    """With systemd's groups expanded."""
    calls = {name for name in names if not name.startswith("@")}
    if groups := set(names) - calls:
        listing = run("systemd-analyze", "syscall-filter", *groups).stdout
        calls |= system_calls(*re.findall(r"(?m)^ +([@\w-]+)$", listing))
    return calls


WATCHING = {"fanotify_init", "fanotify_mark", "open_by_handle_at"}


def test_the_unit_allows_calls_that_an_old_host_cannot_name_and_no_more_privileged_ones():
    unit = (ROOT / "board/orlop.service").read_text()
    lines = re.findall(r"(?m)^SystemCallFilter=(~?)(.*)", unit)

    def allowed(calls, unknown=frozenset()):
        """As systemd decides: the first line sets the default, and an unknown name is skipped."""
        result = set(calls) if lines[0][0] else set()
        for refuses, names in lines:
            named = (system_calls(*names.split()) - unknown) & calls
            result = result - named if refuses else result | named
        return result

    used = {name for path in (ROOT / "src").rglob("*.c")
            for name in re.findall(r"\bSYS_([a-z_0-9]+)", path.read_text())}
    assert "mount_setattr" in used
    assert allowed(used) == allowed(used, unknown=used) == used
    needed = system_calls("@system-service", "@mount", "quotactl", "quotactl_fd", *WATCHING)
    assert allowed(WATCHING) == WATCHING
    assert allowed(system_calls("@privileged", "@debug", "@obsolete")) - needed == set()
    assert not allowed(system_calls("@keyring", "chroot", "pivot_root"))


def test_the_preset_enables_the_daemon_alone(usr, tmp_path):
    shutil.copytree(usr, tmp_path / "usr")
    run("systemctl", f"--root={tmp_path}", "preset-all")
    assert [path.name for path in tmp_path.glob("etc/systemd/system/*/*")] == ["orlop.service"]


def test_the_man_page_has_every_command_and_flag(usr, flags_by_command):
    source = gzip.decompress((usr / "share/man/man1/orlop.1.gz").read_bytes()).decode()
    result = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", input=source)
    assert result.stderr == ""
    sections = re.split(r"(?m)^   orlop ([a-z -]+) \[FLAGS\].*", result.stdout)[1:]
    sections = dict(zip(sections[::2], sections[1::2]))
    assert list(sections) == list(flags_by_command)
    for name, flags in flags_by_command.items():
        assert [flag for flag in flags if flag not in sections[name]] == []


def test_bash_completes_commands_flags_and_paths(usr, flags_by_command):
    def complete(*words):
        return run("bash", "-c", """
            source "$0"; compopt() { echo FILES; }
            COMP_WORDS=(orlop "$@") COMP_CWORD=$#; _orlop; echo "${COMPREPLY[@]}" """,
                   usr / "share/bash-completion/completions/orlop", *words).stdout.split()

    for name, flags in flags_by_command.items():
        *group, word = name.split()
        assert word in complete(*group, "") and word in complete(*group, word[:2])
        assert complete(*name.split(), "--") == flags
    assert complete("vol") == ["volume"]
    assert complete("run", "--config", "") == complete("run", "--config", "=", "/e") == ["FILES"]
    assert complete("run", "--node-name", "") == complete("nonsense", "") == []


@pytest.mark.parametrize("tls, absent", [("bearssl", {"mbedtls"}), ("mbedtls", set())])
def test_the_notices_are_the_libraries_own(tmp_path, tls, absent):
    packages.make("install", f"TLS={tls}", f"DESTDIR={tmp_path}")
    binary = tmp_path / "usr/bin/orlop"
    notices = (tmp_path / "usr/share/licenses/orlop/NOTICES").read_text()
    libraries = [path for path in (CACHE / "sources").iterdir()
                 if not path.name.startswith(".") and path.name not in absent]
    told = json.loads(run(binary, "version", "--json").stdout)["libraries"]
    assert set(told) == {path.name for path in libraries} and "unknown" not in told.values()
    assert ("mbedtls/" in notices) == (b"Mbed TLS" in binary.read_bytes()) == (tls == "mbedtls")
    for library in libraries:
        texts = [path.read_text() for path in library.iterdir()
                 if re.match("(?i)licen[sc]e|copy(ing|right)", path.name)]
        assert any("copyright" in text.lower() and text in notices for text in texts), library.name
    assert run(ROOT / "tools/collect-notices", tmp_path, check=False).returncode != 0


def test_the_package_with_mbedtls_has_its_own_name(tmp_path):
    packages.make("deb", "TLS=mbedtls", f"PACKAGE_DIR={tmp_path}")
    deb, = tmp_path.glob("orlop-mbedtls_*.deb")
    assert run("dpkg-deb", "--field", deb, "Package", "Conflicts").stdout.splitlines() == [
        "Package: orlop-mbedtls", "Conflicts: orlop"]
    run("dpkg-deb", "--extract", deb, tmp_path)
    assert "mbedtls" in run(tmp_path / "usr/bin/orlop", "version").stdout
    assert "bearssl or mbedtls" in packages.make("deb", "TLS=openssl", check=False).stderr


def test_settings_for_other_programs_are_well_formed(usr):
    share = usr / "share/orlop"
    assert yaml.safe_load((share / "microshift.yaml").read_text()) == {
        "storage": {"driver": "none", "optionalCsiComponents": ["none"]}}
    assert yaml.safe_load((share / "k3s.yaml").read_text()) == {"disable+": ["local-storage"]}
    assert tomllib.loads((share / "bootc/kargs.toml").read_text()) == {
        "kargs": ["rootflags=prjquota"]}
    assert tomllib.loads((share / "bootc/install.toml").read_text())["install"]
    copied = re.findall(r"/usr/share/orlop/(\S+)", (ROOT / "board/bootc/Containerfile").read_text())
    assert sorted([*copied, "k3s.yaml", "prometheus-alerts.yaml"]) == sorted(
        packages.files_below(share))


def test_the_build_fails_on_a_binary_over_the_size_limit(tmp_path):
    """The real rule, in a folder where only the linked program is made up."""
    for name in ("Makefile", "mk", "tools"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").mkdir()

    def build(array_bytes):
        run("gcc", "-xc", "-o", tmp_path / "build/orlop.debug", "-",
            input=f"char bulk[{array_bytes}] = {{1}}; int main(void) {{}}")
        return packages.make("--old-file=build/orlop.debug", "build/orlop", checkout=tmp_path,
                             check=False)

    result = build(1600 << 10)
    assert result.returncode != 0 and "more than the limit of 1581056" in result.stderr
    assert not (tmp_path / "build/orlop").exists()
    assert build(1250 << 10).returncode == 0 and (tmp_path / "build/orlop").exists()
