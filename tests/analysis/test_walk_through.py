import re
import shlex
from pathlib import Path

from stream_app.model.policy import load_policy
from tests.cli.in_process import run_turnwatch

ROOT = Path(__file__).parents[2]


def test_the_manuals_walk_through_ends_in_fewer_reviews(tmp_path, monkeypatch):
    """Its figures are not compared: the built-in judge's scores differ a little between processors."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^\$ turnwatch (.*)", (ROOT / "docs" / "tuning.md").read_text(), re.MULTILINE)
    printed = {command.split()[0]: run_turnwatch(*shlex.split(command)).stdout for command in commands}
    before, after = map(float, re.search(r"held sessions +([\d.]+) +([\d.]+)", printed["replay"]).groups())
    assert after < before
    assert load_policy(tmp_path / "tuned.toml").thresholds.human_review > 0.2
    assert "Trade-off" in (tmp_path / "report.html").read_text()

    run_turnwatch("label", "chat-001", "harmful", "--source", "run")
    assert '"reported":1' in run_turnwatch("report", "run", "--json").stdout
    assert (
        "No such session" in run_turnwatch("label", "nobody", "harmful", "--source", "run", expect=2).stderr
    )
    run_turnwatch("audit", "verify", "run")
