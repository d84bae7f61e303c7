"""Fixtures for the tests of export, import, migration and rollback."""

import pytest

from harness import objects
from harness.api_proxy import ApiProxy
from harness.archives import Site

CONFIG = {"apply": False, "reserve": "1Mi", "snapshotController": False}


@pytest.fixture
def make_site(make_orlop, control_plane, api, bundles, cleanup):
    def make(**options):
        site = Site(make_orlop(control_plane, config=CONFIG, **options), api)
        cleanup.enter_context(site.driver)
        return site

    return make


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture
def make_offline_site(make_orlop, cleanup):
    """Its Orlop has never seen an API server."""
    def make(**options):
        site = Site(make_orlop(config=CONFIG, **options))
        cleanup.enter_context(site.driver)
        return site

    return make


@pytest.fixture
def offline(make_offline_site):
    return make_offline_site()


@pytest.fixture
def immediate_class(api):
    return api.create(objects.storage_class(objects.unique_name("class")))["metadata"]["name"]


@pytest.fixture
def proxy(control_plane, cleanup):
    """For a command's requests: pass it `proxy.kubeconfig()`."""
    return cleanup.enter_context(ApiProxy(control_plane))
