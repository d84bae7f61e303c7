"""The version that the build takes from git."""

from harness.paths import ROOT
from harness.process import run


def test_versions_follow_tags_and_commits_and_sort_by_age(tmp_path):
    def git(*arguments):
        return run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments,
                   cwd=tmp_path).stdout.strip()

    def commit():
        git("commit", "--all", "--allow-empty", "--message", "change")
        return git("rev-parse", "HEAD")[:7]

    seen = []

    def version():
        seen.append(run(ROOT / "tools/describe-version", "0.1.0", cwd=tmp_path).stdout.strip())
        return seen[-1]

    assert version() == "0.1.0"
    git("init")
    (tmp_path / "file").write_text("a")
    git("add", "file")
    first = commit()
    assert version() == f"0.1.0+1.g{first}"
    git("tag", "v0.2.0")
    assert version() == "0.2.0"
    (tmp_path / "file").write_text("b")
    assert version() == f"0.2.0+0.g{first}.dirty"
    second = commit()
    assert version() == f"0.2.0+1.g{second}"
    for older, newer in zip(seen, seen[1:]):
        run("dpkg", "--compare-versions", older, "lt", newer)
