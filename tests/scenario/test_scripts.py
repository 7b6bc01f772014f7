"""Scripted replies, stubs, decisions and faults."""

import pytest

TOOLS = """
from pathlib import Path
from planact import tool

@tool
def pay(invoice: int) -> str:
    "Pay."
    with Path("ledger").open("a") as ledger:
        ledger.write("paid;")
    return "R-1"
"""
PAY = """
goal: Pay.
reflect: false
roles: {name: clerk, description: Pays., tools: "tools.py:pay"}
plan: [{id: a, role: clerk, instruction: Pay.}]
replies:
  a: [{call: pay, with: {invoice: 7}}, Paid.]
"""
REAL = "tools: {pay: {real: true}}\n"
STUBBED = "tools: {pay: {stubs: {returns: R-0}}}\n"
SUCCEEDS = "expect: {status: succeeded}\n"


@pytest.fixture(autouse=True)
def ledger(write):
    write("tools.py", TOOLS)
    return write("ledger")


def test_a_writing_tool_runs_only_if_the_file_says_so(check, ledger):
    refused = check(PAY, SUCCEEDS)
    assert refused.exit_code == 1 and "calls pay, which writes, so it was not run" in refused.stdout
    assert check(PAY, STUBBED, SUCCEEDS).exit_code == 0
    assert ledger.read_text() == ""
    assert check(PAY, REAL, SUCCEEDS).exit_code == 0
    assert ledger.read_text() == "paid;"


@pytest.mark.parametrize(
    ("scenario", "said"),
    [
        (PAY.replace(", Paid.]", "]") + STUBBED, "s.yaml:6: there is no scripted reply for task a, turn 2"),
        (PAY.replace("Paid.]", "Paid., Again.]") + STUBBED, "reply for a, turn 3, was never asked for"),
        (PAY + "  b: Hello.\n" + STUBBED, "s.yaml:7: the scripted reply for b, turn 1, was never asked for"),
        (PAY + "tools: {pay: {stubs: {with: {invoice: 8}, returns: 1}}}\n", 'no stub fits pay({"invoice":7})'),
        (PAY + STUBBED + "faults: {fault: 500, task: b}\n", "s.yaml:8: this fault never struck"),
        (PAY + STUBBED + "decisions: {choice: approve}\n", "s.yaml:8: nobody asked for this"),
    ],
)
def test_what_is_missing_or_left_over_fails_even_a_run_that_was_expected_to_stop(check, scenario, said):
    for status in ("succeeded", "interrupted"):
        done = check(scenario, f"expect: {{status: {status}}}")
        assert done.exit_code == 1 and said in done.stdout


@pytest.mark.parametrize(
    ("fault", "calls"),
    [
        ("{fault: 429, times: 3}", 5),
        ("{fault: timeout, turn: 2}", 3),
        ("{fault: malformed}", 3),
        ("{fault: crash, turn: 2}", 2),
    ],
)
def test_a_run_gets_past_a_models_fault_at_the_cost_of_more_requests(check, ledger, fault, calls):
    done = check(PAY, REAL, f"faults: {fault}\nexpect: {{output: Paid., at_most: {{model_calls: 1}}}}")
    assert done.stdout.count("expect.") == 1 and f"actual:   {calls}\n" in done.stdout
    assert ledger.read_text() == "paid;"


@pytest.mark.parametrize(
    ("fault", "expect"),
    [
        ("{fault: 500, turn: 2, times: 9}", "{status: interrupted, reason: {contains: 500 Internal}}"),
        ("{fault: timeout, tool: pay}", "{status: waiting}"),
    ],
)
def test_a_lasting_fault_leaves_the_run_resumable(check, fault, expect):
    assert check(PAY.replace(", Paid.]", "]"), STUBBED, f"faults: {fault}\nexpect: {expect}").exit_code == 0


@pytest.mark.parametrize(("choice", "payments"), [("answer, value: R-1", 1), ("deny", 1), ("approve", 2)])
def test_after_a_crash_a_write_is_repeated_only_on_a_persons_word(check, ledger, choice, payments):
    crash = f"faults: {{fault: crash, tool: pay}}\ndecisions: {{kind: unknown_outcome, choice: {choice}}}\n"
    assert check(PAY, REAL, crash, "expect: {output: Paid., at_most: {model_calls: 2}}").exit_code == 0
    assert ledger.read_text() == "paid;" * payments


def test_people_edit_a_call_approve_a_plan_and_answer_a_question(check):
    done = check("""
        goal: Pay.
        reflect: false
        questions: true
        review_plan: true
        roles: {name: clerk, description: Pays., tools: pay}
        tools: {pay: {use: "tools.py:pay", approval: true, stubs: {returns: ok}}}
        plan: [{id: a, role: clerk, instruction: Pay.}]
        decisions:
          - {kind: plan, choice: approve}
          - {task: a, choice: answer, value: seven}
          - {tool: pay, choice: approve, edit: {invoice: 8}}
        replies:
          a: [{call: ask_user, with: {question: "Which?"}}, {call: pay, with: {invoice: 7}}, Paid.]
        expect: {called: {tool: pay, with: {invoice: 8}}}
    """)
    assert done.exit_code == 0, done.stdout


def test_shuffling_finds_an_order_that_held_by_luck_and_names_its_seed(planact, write):
    write("s.yaml", """
        goal: Race.
        reflect: false
        tools: {ping: {description: Ping., parameters: {n: integer}, effect: read, stubs: {returns: 1}}}
        plan:
          - {id: a, tool: ping, arguments: {n: 1}}
          - {id: b, tool: ping, arguments: {n: 2}}
          - {id: after_a, tool: ping, arguments: {n: 3}, after: [a]}
          - {id: after_b, tool: ping, arguments: {n: 4}, after: [b]}
        expect: {order: [{tool: ping, task: after_a}, {tool: ping, task: after_b}]}
    """)  # fmt: skip
    done = planact("test", "s.yaml", "--shuffle", 20, "--jobs", 1)
    assert done.exit_code == 1
    assert "PASS  s.yaml (seed " in done.stdout and "FAIL  s.yaml (seed " in done.stdout


def test_a_users_orchestrator_keeps_its_policy_and_needs_no_key_or_database(check, write, tmp_path):
    write("app.py", """
        from planact import OpenAIModel, Orchestrator, Role, tool

        @tool(effect="read")
        def peek() -> str:
            "Peek."
            return "seen"

        clerk = Role("clerk", "Peeks.", tools=[peek], model="local:absent.gguf")
        app = Orchestrator(
            OpenAIModel("gpt-5-mini"), [clerk], critic_model="ollama:", db="production.db", policy=lambda *_: False
        )
    """)  # fmt: skip
    done = check("""
        goal: Peek.
        orchestrator: app.py:app
        replies:
          plan: {tasks: [{id: a, role: clerk, instruction: Peek.}]}
          a: [{call: peek}, Refused.]
          review: {verdict: accept, answer: Refused.}
        expect: {not_called: peek}
    """)
    assert done.exit_code == 0, done.stdout
    assert not (tmp_path / "production.db").exists()


def test_a_task_named_like_the_review_has_replies_of_its_own(check):
    job = """
        goal: Proofread.
        roles: writer
        plan: [{id: review, role: writer, instruction: Proofread.}]
        expect: {output: Done., tasks: {review: {output: No typos.}}}
        replies:
          review: {verdict: accept, answer: Done.}
    """
    assert "Add one under `task:review`" in check(job).stdout
    assert check(job + "      task:review: No typos.").exit_code == 0


def test_a_denied_plan_can_be_expected(check):
    job = PAY.partition("replies")[0] + "review_plan: true\ndecisions: {kind: plan, choice: deny}\n"
    assert check(job, "expect: {status: cancelled, not_called: pay}").exit_code == 0
