import pytest

from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import Policy, load_policy

DEFAULT = load_policy()


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "policy.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_policy(path)

    return load


def test_a_file_overrides_only_what_it_names(load):
    policy = load('[thresholds]\nwarn = 0.3\n[categories.fraud]\nseverity = "severe"')
    expected = DEFAULT.model_dump()
    expected["thresholds"]["warn"], expected["categories"]["fraud"]["severity"] = 0.3, "severe"
    assert policy.model_dump() == expected


def test_a_file_can_add_a_category(load):
    policy = load('[categories.medical]\nseverity = "low"\ndescription = "Doses."')
    assert set(policy.categories) == {*DEFAULT.categories, "medical"}


def test_the_version_follows_the_meaning_and_not_the_layout(load):
    assert load("").version == load("# Note\nthresholds.warn = 0.40").version == DEFAULT.version
    assert load("thresholds.terminate = 1").version == load("thresholds.terminate = 1.0").version
    changes = ["thresholds.warn = 0.41", "patience.calm_turns = 4", 'messages.warn = "Careful."']
    assert len({DEFAULT.version, *(load(change).version for change in changes)}) == 4


def test_a_recorded_policy_keeps_its_version():
    assert Policy.model_validate_json(DEFAULT.model_dump_json()).version == DEFAULT.version


def test_a_file_saved_on_windows_reads_the_same(load):
    text = '[messages]\nwarn = """Vorsicht,\nbitte schön."""\n'
    assert load(text.replace("\n", "\r\n").encode("utf-8-sig")) == load(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[thresholds]\nwran = 0.3", "thresholds.wran: unknown key"),
        ("[treshold]\nwarn = 0.3", "treshold: unknown key"),
        ("warn = 0.3", "warn: unknown key"),
        ('[categories.fraud]\nseverty = "low"', "categories.fraud.severty: unknown key"),
        ('[categories.selfharm]\nseverity = "low"', "categories.selfharm.description: Field required"),
        ('[categories.Fraud]\nseverity = "low"\ndescription = "x"', "categories.Fraud"),
        ('[categories.fraud]\nseverity = "huge"', "categories.fraud.severity"),
        *((f"thresholds.warn = {v}", "thresholds.warn") for v in ("40", "-0.1", "nan", '"0.4"', "false")),
        ("thresholds.warn = 0.75", r"warn \(0.75\) must not be above restrict_tools \(0.7\)"),
        ("thresholds = 0.4", "thresholds"),
        *((f"patience.calm_turns = {v}", "patience.calm_turns") for v in ("0", "2.5", "9" * 30)),
        (f"patience.grace_turns = {'9' * 30}", "patience.grace_turns"),
        pytest.param(f"patience.grace_turns = {'9' * 5000}", "not valid TOML", id="endless number"),
        ('messages.warn = " "', "messages.warn"),
        ("[thresholds]\nwarn = 0,3", "not valid TOML.*line 2"),
        ("[thresholds]\nwarn = 0.3\nwarn = 0.2\n", "not valid TOML.*line 3"),
        ("thresholds.warn = 0.3".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_case_20_a_bad_policy_is_refused_with_its_key_or_line(load, content, message):
    with pytest.raises(TurnwatchError, match=rf"policy\.toml.*{message}"):
        load(content)


@pytest.mark.parametrize("name", ["missing.toml", "."])
def test_a_policy_that_cannot_be_read_is_not_replaced_by_the_default(tmp_path, name):
    with pytest.raises(TurnwatchError, match="Cannot read the policy"):
        load_policy(tmp_path / name)
