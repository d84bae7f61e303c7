"""Fixtures for the tests of backups."""

import pytest

from harness.backup_targets import new_repository
from harness.backups import CONFIG, Box
from harness.forged_backups import ForgedRepository


@pytest.fixture
def make_box(make_orlop, control_plane, api, bundles):
    """With `settings`, a dict, the daemon has the repository in its configuration."""
    def make(repository, settings=None, config=None, **options):
        config = CONFIG | (config or {})
        if settings is not None:
            config["backup"] = repository.settings() | settings
        return Box(api, make_orlop(control_plane, config=config, **options), repository)

    return make


@pytest.fixture
def box(make_box):
    """It has an empty repository in a directory, and no schedule."""
    box = make_box(new_repository("directory"))
    box.backup("init")
    return box


@pytest.fixture
def forged():
    return ForgedRepository()
