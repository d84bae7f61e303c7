"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re

from harness.paths import ROOT

FENCED = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and numbered if they repeat."""
    names = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
             for heading in re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)]
    return {f"{name}-{repeat}" if repeat else name
            for name in names for repeat in range(names.count(name))}


def links(page):
    """The file and the anchor of each link that is not a URL."""
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_resolve():
    broken = [f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
              for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
              for target, anchor in links(page)
              if not target.exists() or (anchor and anchor not in anchors(target))]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - listed == set()


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([a-z_]+/[\w/]+\.\w+)`", (ROOT / "docs/architecture.md").read_text())
    assert "volume/lock.c" in named
    assert [each for each in named
            if not (ROOT / "src" / each).exists() and not (ROOT / each).exists()] == []
