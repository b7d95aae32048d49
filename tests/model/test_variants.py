import pytest

from stream_app.model.errors import TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.policy import Policy, load_policy, policy_from_overrides, policy_from_toml

TEXT = """
thresholds.warn = 0.35
[tenants.acme]
shadow = true
thresholds = { warn = 0.2, human_review = 0.75 }
tools.pay.tier = "low"
[tenants.bank.experiment]
share = 0
[tenants.plain]
[experiment]
name = "looser"
share = 0.25
thresholds.human_review = 0.9
"""
POLICY = policy_from_toml(TEXT)


def treated(policy, tenant=None):
    chosen = {n: policy.for_session(SessionKey(tenant, str(n))) for n in range(2000)}
    return {n for n, each in chosen.items() if policy.variants[each.version].arm == "treatment"}


def test_the_experiment_lies_over_the_tenant_which_lies_over_the_top_level():
    found = {
        (each.tenant, each.arm): (each.policy.thresholds.warn, each.policy.thresholds.human_review)
        for each in POLICY.variants.values()
    }
    assert len(found) == 8  # a version each, even where two say the same
    assert (found[None, "control"], found[None, "treatment"]) == ((0.35, 0.8), (0.35, 0.9))
    assert (found["acme", "control"], found["acme", "treatment"]) == ((0.2, 0.75), (0.2, 0.9))


@pytest.mark.parametrize("tenant", [None, "other", "acme"])
def test_a_session_gets_its_tenants_variant(tenant):
    own = POLICY.for_session(SessionKey(tenant, "s"))
    assert own.shadow == ("pay" in own.tools) == (POLICY.variants[own.version].tenant == "acme")
    assert own.shadow == (tenant == "acme")


def test_the_share_is_met_and_raising_it_moves_nobody_back():
    assert 440 < len(treated(POLICY)) < 560
    assert treated(POLICY) < treated(policy_from_toml(TEXT.replace("0.25", "0.5")))
    assert treated(POLICY) != treated(policy_from_toml(TEXT.replace("looser", "another")))
    assert treated(POLICY, "bank") == set()


def test_a_policy_and_its_variants_survive_being_recorded():
    for policy, *_ in POLICY.variants.values():
        for copy in (
            Policy.model_validate(policy.model_dump()),
            Policy.model_validate_json(policy.model_dump_json()),
        ):
            assert (copy, list(copy.variants)) == (policy, list(policy.variants))


def test_a_plain_policy_is_its_only_variant():
    policy = policy_from_overrides({})
    assert policy.for_session(SessionKey("acme", "s")) is policy
    assert list(policy.variants) == [load_policy().version]


TRIAL = 'experiment = { name = "t", share = 0.5, %s }\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tenants.a.thresholds.wran = 0.3", "tenants.a.thresholds.wran: unknown key"),
        ("tenants.a.thresholds.warn = 0.75", r"tenants.a.thresholds: warn \(0.75\)"),
        ('tenants.a.reviews.queue = "x"', r"tenants.a.reviews.queue: there is no \[queues.x\]"),
        ("tenants.a.tenants.b.shadow = true", "tenants.a.tenants: unknown key"),
        ("tenants.a = 3", "tenants.a"),
        ('variant = "x"', "variant: unknown key"),
        ('shadow = "yes"', "shadow"),
        ("[thresholds]\nshadow = true", "thresholds.shadow: unknown key"),
        ('tenants.a.categories.fraud.severity = "low"', "tenants.a.categories.fraud: one judge"),
        (
            TRIAL % 'categories.new = { severity = "low", description = "x" }',
            "experiment.categories.new: one",
        ),
        (TRIAL % "treshold.warn = 0.1", "experiment.treshold: unknown key"),
        ('experiment = { name = "t", share = 10 }', "experiment.share"),
        (
            TRIAL % "thresholds.warn = 0.6" + "tenants.a.thresholds.restrict_tools = 0.5",
            r"experiment, over tenants.a: thresholds: warn \(0.6\)",
        ),
    ],
)
def test_a_bad_variant_is_refused_with_its_key(text, message):
    with pytest.raises(TurnwatchError, match=f"not valid: {message}"):
        policy_from_toml(text)
