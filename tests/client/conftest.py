import uuid

import pytest

from stream_app.client import Client
from tests.client.wire import address
from tests.serve.conftest import serving


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    """The real server, embedded. Tests keep apart by `tenant`."""
    with serving("embedded", request, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def tenant():
    return uuid.uuid4().hex[:8]


@pytest.fixture
def client(server, tenant):
    with Client(*address(server, tenant)) as opened:
        yield opened


@pytest.fixture
def session(client):
    return client.session("s", user_role="agent")


@pytest.fixture
def reviewer(server, tenant):
    return server.client("r1", "reviewer", tenant=tenant)
