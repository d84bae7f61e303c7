"""Runs docs/getting-started.md: each command of its `sh` blocks, as it is written there.

A `text` block is what the command before it must print, with `...` for any text. A subclass is the
reader's node, and stands in for what its tier lacks.
"""

import re
import shlex

from .paths import ROOT

_PAGE = ROOT / "docs/getting-started.md"
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# One line, or a line and its here-document.
_COMMAND = re.compile(r"^([^\n]+?)(?: <<'EOF'\n(.*?)^EOF)?$", re.MULTILINE | re.DOTALL)


def _matches(sample, output):
    """The widths of a table's columns vary, so all white space counts as one space."""
    pattern = ".+".join(map(re.escape, " ".join(sample.split()).split("...")))
    return re.fullmatch(pattern, " ".join(output.split()))


class Walkthrough:
    """`api` is in the namespace that the page names. Each step returns what it printed."""

    def __init__(self, api):
        self.api = api

    def as_root(self, argv):
        raise NotImplementedError

    def in_pod(self, name, argv):
        raise NotImplementedError

    def kubectl(self, arguments, manifests):
        return self.api.kubectl(*arguments, input=manifests, timeout=360).stdout

    def run(self):
        compared = 0
        for language, body in _BLOCK.findall(_PAGE.read_text()):
            if language == "sh":
                for line, manifests in _COMMAND.findall(body):
                    output = self._run_command(shlex.split(line), manifests)
                    print(f"$ {line}\n{output}")
            else:
                assert language == "text", f"a block that is neither run nor compared:\n{body}"
                assert _matches(body, output), f"the page shows\n{body}but {line} printed\n{output}"
                compared += 1
        assert compared, "the page shows no output"

    def _run_command(self, argv, manifests):
        match argv:
            case ["sudo", *command]:
                return self.as_root(command)
            case ["kubectl", "exec", pod, "--", *command]:
                return self.in_pod(pod, command)
            case ["kubectl", *arguments]:
                return self.kubectl(arguments, manifests)
        raise AssertionError(f"cannot run {shlex.join(argv)}")
