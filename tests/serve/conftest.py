import uuid
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.deployment import Deployment
from tests.support.scripted_judge import ScriptedJudge
from tests.support.server import EXAMPLE_POLICY, Server

ENGINES = ["embedded", "kafka"]
HURRIED = """
[tools.hurried]
tier = "high"
queue = "hurried"
[queues.hurried]
deadline_s = 2
[tenants.sampled.reviews]
sample_share = 1.0
[tenants.brief.reviews]
claim_s = 5
[tenants.watched]
shadow = true
"""


@contextmanager
def serving(engine, request, folder):
    (policy := folder / "policy.toml").write_text(EXAMPLE_POLICY.read_text() + HURRIED)
    with ExitStack() as stack:
        judge, deployment = stack.enter_context(ScriptedJudge()), None
        if engine == "kafka":
            services = map(request.getfixturevalue, ("kafka", "redis_url"))
            deployment = stack.enter_context(Deployment(*services, f"test-{uuid.uuid4().hex[:12]}", folder))
        server = stack.enter_context(
            Server(folder, judge.env | {"TURNWATCH_POLICY": str(policy)}, deployment)
        )
        server.judge = judge
        yield server


@pytest.fixture(scope="module", params=ENGINES)
def server(request, tmp_path_factory):
    """Shared by a module, whose tests keep apart by `tenant`."""
    with serving(request.param, request, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(params=ENGINES)
def own_server(request, tmp_path):
    with serving(request.param, request, tmp_path) as running:
        yield running


@pytest.fixture
def tenant():
    return uuid.uuid4().hex[:8]


@pytest.fixture
def gateway(server, tenant):
    return server.client("gateway", tenant=tenant)


@pytest.fixture
def reviewer(server, tenant):
    return server.client("reviewer", tenant=tenant)
