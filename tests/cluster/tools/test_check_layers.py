"""The layer check, on small trees of its own."""

import sys

import pytest

from harness.paths import ROOT
from harness.process import run


@pytest.mark.parametrize("path, include, complaint", [
    ("kube/cache/a.c", '"kube/client/b.h"', None),
    ("kube/cache/a.c", '"kube/b.h"', None),
    ("kube/cache/a.c", '"net/tls/b.h"', None),
    ("net/tls/a.c", "<bearssl.h>", None),
    ("kube/client/a.c", '"kube/cache/b.h"', "may not include"),
    ("host/block/a.c", '"host/quota/b.h"', "may not include"),
    ("host/block/a.h", '"volume/b.h"', "may not include"),
    ("volume/ops/a.c", '"kube/client/b.h"', "may not include"),
    ("volume/ops/a.c", '"b.h"', "may not include"),
    ("cli/commands/a.c", "<bearssl.h>", "may not include"),
    ("kube/client/a.c", "<mbedtls/ssl.h>", "may not include"),
    ("kube/new/a.c", "<stdio.h>", "has no row"),
    ("kube/cache/deeper/a.c", "<stdio.h>", "has no row"),
])
def test_an_include(tmp_path, path, include, complaint):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {include}\n")
    result = run(sys.executable, ROOT / "tools/check_layers.py", tmp_path, check=False)
    assert result.returncode == bool(complaint)
    assert complaint in result.stderr if complaint else not result.stderr


@pytest.mark.parametrize("line", [
    "if (record->type == other->type)",
    "if (backend_of(volume) == &image_backend)",
    'if (str_eq(volume->type->name, "image"))',
    '#include "volume/backend/table.h"',
])
@pytest.mark.parametrize("folder", ["volume/backend", "volume/ops", "controllers/volume"])
def test_only_a_back_end_tests_the_type_of_a_volume(tmp_path, folder, line):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "a.c").write_text(line + "\n")
    result = run(sys.executable, ROOT / "tools/check_layers.py", tmp_path, check=False)
    assert ("tests a volume's type" in result.stderr) == (folder != "volume/backend")
