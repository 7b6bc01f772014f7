"""What is kept out of a recording, beyond what the store leaves out."""

import pytest

from planact.scenario.replay.secrets import without_secrets
from support.endpoint import Endpoint, completion

TOOLS = """
    import os
    from planact import Role, tool

    @tool(effect="read")
    def check() -> str:
        "Check the database."
        raise ValueError("cannot reach " + os.environ["DATABASE_URL"] + " with hunter2/x")

    roles = [Role("clerk", "Checks.", tools=[check])]
"""


def test_the_password_of_a_url_is_not_recorded_and_the_run_still_replays(planact, write, monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", "postgresql://app:hunter2%2Fx@db/app")
    write("team.py", TOOLS)
    write("s.yaml", "goal: Check.\nroles: team.py:roles\nexpect: {status: failed}\n")
    with Endpoint([completion(calls=[("check", {})]), "It is down."]) as endpoint:
        planact("test", "s.yaml", "--record", "--model", "m", "--base-url", endpoint.url)
    text = (tmp_path / "s.recording.json").read_text()
    assert "postgresql://app:[secret]@db/app with [secret]" in text and "hunter2" not in text
    monkeypatch.delenv("DATABASE_URL")
    assert planact("test", "s.yaml").exit_code == 0


@pytest.mark.parametrize(
    ("text", "recorded"),
    [
        ("redis://:p@ss@cache:6379/0", "redis://:[secret]@cache:6379/0"),
        ("Server=db;Password=pw;User=ann", "Server=db;Password=[secret];User=ann"),
        ("https://a.test/x?page=2&api_key=abc&q=1", "https://a.test/x?page=2&api_key=[secret]&q=1"),
        ("Authorization: Bearer eyJhbGciOi.J9x-1_z", "Authorization: Bearer [secret]"),
        ('the "postgres" user, not s3cr3t!', 'the "postgres" user, not [secret]'),
        ("https://a.test:8080/@ann, mail bob@a.test, Bearer instruments", None),
    ],
)
def test_credentials_go_and_their_surroundings_stay(monkeypatch, text, recorded):
    monkeypatch.setenv("PGPASSWORD", "postgres")
    monkeypatch.setenv("SMTP_PASS", "s3cr3t!")
    assert without_secrets({"said": text}) == {"said": recorded or text}
    assert without_secrets(recorded) == recorded
