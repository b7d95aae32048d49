import uuid

import pytest

from tests.gateways.rig import serving


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def session():
    return uuid.uuid4().hex
