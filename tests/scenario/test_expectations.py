import pytest

JOB = """
goal: Total the orders.
roles: {name: clerk, description: Adds up., tools: [fetch, send, erase]}
tools:
  fetch: {description: Fetch., parameters: {day: integer}, effect: read, stubs: {returns: {rows: [{total: 10.5}]}}}
  send: {description: Send., parameters: {to: string}, stubs: {returns: true}}
  erase: {description: Erase., stubs: {returns: true}}
plan:
  - {id: a, tool: fetch, arguments: {day: 1}}
  - {id: b, tool: fetch, arguments: {day: 2}}
  - {id: c, role: clerk, instruction: Add up., after: [a, b], writes: [sum.txt]}
  - {id: d, tool: send, arguments: {to: accounts}, after: [c]}
replies:
  c: [{call: write_artifact, with: {name: sum.txt, content: "21"}}, '{"sum": 21}']
  review: {verdict: accept, answer: "From 2026-08, the total is 1,021.10, a change of -3, or .5%."}
expect:
"""
LINE = JOB.count("\n")
CHECKS = """
def silent(value): pass
def objects(value, result): return f"too long, with {len(result.tasks)} tasks"
def asserts(value): assert value == "", "not empty"
def lists(value): return [f"it says {word}" for word in ("total", "change") if word in value]
def finds(value): return [word for word in ("sorry",) if word in value]
def counts(value): return value.count("sorry")
"""

# What holds, its twin that does not, and what the failure says.
PAIRS = [
    ("status: succeeded", "status: partial", "actual:   succeeded"),
    ("reason: {contains: accepted}", "reason: {contains: denied}", 'contains "denied"'),
    ("tasks: {d: {output: true}}", "tasks: {d: {output: 1}}", "actual:   true"),
    ("output: {contains: [total, 021.10]}", "output: {contains: [total, 1021.10]}", 'contains "1021.10"'),
    ("output: {contains: 21.10}", "output: {contains: 21.100}", 'contains "21.100"'),
    ("output: {not_contains: sorry}", "output: {not_contains: total}", 'does not contain "total"'),
    ("output: {matches: '^From'}", "output: {matches: '^total'}", "matches /^total/"),
    ("output: {near: 1021, within: 0.1}", "output: {near: 1021, within: 0.09}", "within 0.09 of 1021"),
    ("output: {near: -3, within: 0}", "output: {near: -8, within: 0}", "within 0.0 of -8"),
    ("output: {check: 'checks.py:silent'}", "output: {check: 'checks.py:objects'}", "too long, with 4 tasks"),
    ("output: {check: 'checks.py:silent'}", "output: {check: 'checks.py:asserts'}", "AssertionError: not empty"),
    ("output: {check: 'checks.py:silent'}", "output: {check: 'checks.py:counts'}", "it returned 0"),
    ("output: {check: 'checks.py:finds'}", "output: {check: 'checks.py:lists'}", "it says total; it says change"),
    ("output: {near: 0.5, within: 0}", "output: {near: 5, within: 0}", "within 0.0 of 5"),
    ("tasks: {c: {output: {equals: {sum: 21}}}}", "tasks: {c: {output: {equals: {}}}}", "expected: {}"),
    ("tasks: {c: {output: {path: sum, equals: 21}}}", "tasks: {c: {output: {path: sun, equals: null}}}", "mean 'sum'"),
    (
        "tasks: {a: {output: {path: 'rows[0].total', equals: 10.5}}}",
        "tasks: {a: {output: {path: 'rows[0].total', equals: 10}}}",
        "actual:   10.5",
    ),
    ("tasks: {a: succeeded}", "tasks: {a: skipped}", "actual:   succeeded"),
    ("tasks: {a: {error: {equals: null}}}", "tasks: {a: {error: {contains: 'null'}}}", "actual:   null"),
    ("tasks: {b: succeeded}", "tasks: {z: succeeded}", "unknown task 'z'"),
    ("plan: {size: 4}", "plan: {size: {max: 3}}", "actual:   4"),
    ("plan: {depends: {d: a}}", "plan: {depends: {a: b}}", "it waits for nothing"),
    ("plan: {independent: {a: b}}", "plan: {independent: {a: d}}", "d waits for a"),
    ("plan: {independent: {b: a}}", "plan: {independent: {b: z}}", "unknown task 'z'"),
    ("called: send", "called: erase", "the tools called were: fetch, send, write_artifact"),
    ("called: {tool: send, with: {to: accounts}}", "called: {tool: send, with: {to: sales}}", '"to":"accounts"'),
    ("called: {tool: fetch, times: 2}", "called: {tool: fetch, times: 1}", "actual:   2;"),
    ("called: {tool: fetch, task: a}", "called: {tool: fetch, task: c}", "of fetch in c"),
    ("not_called: {tool: fetch, with: {day: 3}}", "not_called: {tool: fetch, with: {day: '1'}}", '{"day":1}'),
    ("not_called: erase", "not_called: send", "no call of send"),
    ("not_called: {tool: send, task: a}", "not_called: {tool: send, task: z}", "unknown task 'z'"),
    ("order: [fetch, send]", "order: [send, fetch]", "expected: send, then fetch"),
    ("order: [write_artifact, send]", "order: [fetch, erase]", "expected: fetch, then erase"),
    ("revisions: 0", "revisions: {min: 1}", "at least 1"),
    ("repairs: 0", "repairs: 1", "actual:   0"),
    ("artifacts: {sum.txt: 21}", "artifacts: {sum.txt: 22}", 'actual:   "21"'),
    ("artifacts: {sum.txt: {contains: 2}}", "artifacts: {sum.md: {contains: 2}}", "did you mean 'sum.txt'"),
    ("at_most: {tokens: 50000}", "at_most: {tokens: 50}", "at most 50"),
    ("at_most: {model_calls: 3}", "at_most: {model_calls: 2}", "actual:   3"),
    ("at_most: {tool_calls: 4}", "at_most: {tool_calls: 3}", "actual:   4"),
    ("at_most: {steps: 2}", "at_most: {steps: 1}", "actual:   2"),
]


@pytest.mark.parametrize(("holds", "fails", "said"), PAIRS, ids=[pair[1] for pair in PAIRS])
def test_an_expectation_holds_or_fails_with_its_line(planact, write, holds, fails, said):
    write("checks.py", CHECKS)
    write("holds.yaml", f"{JOB}  {holds}\n")
    write("fails.yaml", f"{JOB}  {fails}\n")
    done = planact("test", ".")
    assert done.exit_code == 1
    assert "PASS  holds.yaml" in done.stdout
    assert f"fails.yaml:{LINE}: expect." in done.stdout and said in done.stdout


@pytest.mark.parametrize(
    ("expectation", "said"),
    [
        ("", "expect has no value"),
        ("{}", "expects nothing"),
        ("ouptut: x", "did you mean 'output'"),
        ("output: {contain: x}", "did you mean 'contains'"),
        ("output: {path: a}", "expects nothing"),
        ("output: {contains: }", "'contains' has no value"),
        ("output: {contains: ''}", "this text is empty"),
        ("output: {matches: '('}", "not a regular expression"),
        ("output: {near: 3}", "near and within go together"),
        ("output: {check: 'absent.py:f'}", "There is no file absent.py"),
        ("called: []", "this list is empty"),
        ("tasks: {}", "expects nothing"),
        ("status: suceeded", "did you mean 'succeeded'"),
        ("not_called: sned", "did you mean 'send'"),
        ("not_called: {tool: send, with: {too: accounts}}", "did you mean 'to'"),
        ("not_called: {tool: erase, with: {all: true}}", "unknown argument of erase 'all'"),
    ],
)
def test_a_typo_or_an_empty_expectation_is_an_error(check, expectation, said):
    done = check(f"{JOB}  {expectation}\n")
    assert done.exit_code == 2
    assert said in done.stdout and "s.yaml:1" in done.stdout


def test_a_scenario_without_expectations_is_an_error(check):
    done = check(JOB.removesuffix("expect:\n"))
    assert done.exit_code == 2 and "expects nothing" in done.stdout


def test_a_run_must_succeed_unless_another_status_is_expected(check):
    done = check(JOB.replace("verdict: accept", "verdict: give_up") + "  not_called: erase\n")
    assert done.exit_code == 1 and "expected: succeeded" in done.stdout
