import json

import jsonschema
import pytest

from planact import ConfigError
from planact.scenario.file.load import load
from planact.scenario.file.spec import json_schema
from planact.scenario.file.yaml_source import read_document

TEXT = "goal: 查一下天津今天的天气\ninputs:\n  note: |\n    第一行\n    第二行\nexpect: {status: succeeded}\n"
VALUE = {"goal": "查一下天津今天的天气", "inputs": {"note": "第一行\n第二行\n"}, "expect": {"status": "succeeded"}}
CASES = "goal: Look up ${case.city} ${case.code}\ninputs: {n: '${case.n}'}\nexpect: {status: succeeded}\ncases: "


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "s.yaml").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_document(path).plain() == VALUE


def test_json_may_have_tabs_and_escaped_emoji(tmp_path):
    (path := tmp_path / "s.json").write_text(json.dumps(value := VALUE | {"goal": "a\t☔😀/"}, indent="\t"))
    assert read_document(path).plain() == value


@pytest.mark.parametrize("name", ["s.json", "s.yaml"])
def test_what_json_takes_for_text_is_text(tmp_path, name):
    value = {"<<": "a\x85b\u2028 c\x7f", "\xa0key": 1}
    (path := tmp_path / name).write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")
    assert read_document(path).plain() == value


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("goal: x\nexpect: {}", True),
        ("# pasted\n    goal: x\n    expect: {}", True),
        ("gaol: x\nexpect: {}", True),
        ("goal: x\nExpects: {}", True),
        ("goal: x\nreplies: {}", True),
        ("goal: x\nroles: writer\nplan: []", True),
        ("goal: Ship it.\nplan: [build, test]", False),
        ("goal: Win.\nroles: [keeper]", False),
        ("- name: x\n  goal: x\n  expect: y", False),
        ("job:\n  goal: x\n  expect: y", False),
    ],
)
def test_a_typo_hides_no_scenario_and_other_files_are_left_alone(planact, write, text, found):
    write("s.yaml", "# A file.\n" + text)
    assert ("Not scenarios, so left out: s.yaml" not in planact("test", ".").output) == found


def test_only_what_json_would_call_a_number_or_a_boolean_is_one(write):
    path = write("s.yaml", "[no, on, 2026-01-02, 12:30, 007, 0x1F, 1_000, +49, .inf, 1e999, '3', 3, -.5, 1e3, True, ~]")
    texts = ["no", "on", "2026-01-02", "12:30", "007", "0x1F", "1_000", "+49", ".inf", "1e999", "3"]
    assert read_document(path).plain() == [*texts, 3, -0.5, 1000, True, None]


def test_anchors_merge_with_the_nearest_winning(write):
    path = write("s.yaml", "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {z: 3, <<: [*a, *b]}")
    assert read_document(path).plain()["c"] == {"x": 1, "y": 1, "z": 3}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("goal: x\nexpect:\n\tstatus: failed", "s.yaml:3: there is a tab"),
        ("goal: x\nreflect: true\ngoal: y", "s.yaml:3: 'goal' is already given on line 1"),
        ("goal: x\nrolse: writer", "s.yaml:2: unknown key 'rolse'; did you mean 'roles'?"),
        ("goal: x\nreflect: no", "s.yaml:2: reflect: write true or false"),
        ("goal: Note: this", "s.yaml:1: mapping values are not allowed here. Put text"),
        ("goal: x\ninputs: {a: ${case.b}}", "in quotes"),
        ("goal: x\ninputs: {city: Oslo, Norway}", "s.yaml:2: 'Norway' has no value"),
        ("goal: x\ninputs: {city:Oslo}", "s.yaml:2: 'city:Oslo' has no value"),
        ("goal: ${case.b}", "needs `cases`"),
        ("roles: writer", "`goal` is missing"),
        ("goal: x\nroles:\n  - writer\n  - name: a\n    descripton: b", "s.yaml:5: unknown key 'descripton'"),
        ("goal: x\nfaults: {fault: 429, tool: t}", "429 is a model's fault"),
        ("goal: !!python/object/apply:os.getcwd []", "tags such as"),
        ("goal: &a [*a]", "unknown anchor 'a'"),
        ("goal: x\n---\ngoal: y", "s.yaml:3: a file holds one scenario"),
        ("goal: x\n\x07", "s.yaml:2: there is a control character"),
        (
            "goal: x\ninputs:\n  a: 1\n\xa0\xa0b: 2",
            "s.yaml:4: this line is indented with a space that is not the ASCII",
        ),
        ("goal：x\nreflect: true", "Line 1 has a colon that is not the ASCII one"),
        (
            "format: 3\ngoal: x\nnovelty: 1",
            "s.yaml:1: this file is of format 3, and this planact reads up to 2; upgrade",
        ),
        ("format: json\ngoal: x", "write `format: 2`"),
        ("", "a scenario is a mapping"),
        pytest.param("goal: " + "[" * 100_000, "nested deeper than the limit", id="deep"),
        pytest.param(BOMB, "with its aliases written out", id="aliases"),
        pytest.param("#" * 2_000_001, "larger than the limit of 2 MB", id="large"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_cure(write, text, said):
    with pytest.raises(ConfigError) as raised:
        load(write("s.yaml", text))
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("part", "said"),
    [
        ("roles: analist", "s.yaml:3: unknown built-in role 'analist'; did you mean 'analyst'?"),
        ("roles: {use: writer, options: {foldr: x}}", "s.yaml:3: writer(): unknown option 'foldr'"),
        ("roles: {use: coder, path: x}", "s.yaml:3: coder: too many positional"),
        ("roles: writer\nplan:\n  - id: a\n    afer: [b]", "s.yaml:6: unknown key 'afer'; did you mean 'after'?"),
        ("roles: writer\nplan: [{id: a, role: writter, instruction: x}]", "s.yaml:4: The plan is not valid"),
        ("roles: writer\ntools: {wether: {stubs: {returns: 1}}}", "s.yaml:4: unknown tool 'wether'"),
        ("roles: writer\nreplies: {a: {call: t, args: {}}}", "s.yaml:4: unknown key 'args'"),
        ("roles: writer\nrecording: gone.json", "Cannot read gone.json"),
    ],
)
def test_a_part_that_cannot_be_set_up_is_an_error(check, part, said):
    done = check(f"goal: x\nexpect: {{status: succeeded}}\n{part}")
    assert done.exit_code == 2 and said in done.stdout


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("c.csv", "city,code,n\n天津,007,1.10\n", "utf-8"),
        ("c.csv", '\r\ncity; code; n;\r\n"天津"; 007; 1.10;\r\n;;;\r\n', "utf-8-sig"),
        ("c.csv", "sep=;\ncity;code;n\n天津;007;1.10", "gbk"),
        ("c.tsv", "city\tcode\tn\r天津\t007\t1.10\r", "utf-16"),
        ("c.jsonl", '\r\n{"city": "天津", "code": "007", "n": 1.1}\r\n\r\n', "utf-16"),
    ],
)
def test_cases_read_the_same_however_they_were_saved(write, tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    [scenario] = load(write("s.yaml", CASES + name))
    assert (scenario.spec.goal, scenario.spec.inputs) == ("Look up 天津 007", {"n": 1.1})


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("c.csv", "city,code,n\nOslo,1,2,3", "c.csv:2: this row's cells do not match"),
        ("c.csv", "city,code,n\nOslo,1", "c.csv:2: this row's cells do not match"),
        ("c.csv", "city,city\na,b", "two columns have the same name"),
        ("c.csv", "city,code,n\n", "holds no cases"),
        ("c.csv", "City,code,n\na,1,2", "s.yaml:1: unknown field of the case 'city'; did you mean 'City'?"),
        ("c.jsonl", '{"city": 1}\n[1]', "c.jsonl:2: each line must be one JSON object"),
        ("c.jsonl", '{"city": 1, "city": 2}', "a key is given twice"),
    ],
)
def test_cases_that_could_be_misread_are_refused(write, name, text, said):
    write(name, text)
    with pytest.raises(ConfigError) as raised:
        load(write("s.yaml", CASES + name))
    assert said in str(raised.value)


def test_a_case_is_text_in_a_pattern_and_the_environment_stays_out_of_prompts(write, monkeypatch):
    monkeypatch.setenv("SHOP", "secret")
    text = "goal: ${env.SHOP} $${case.a} ${case.a}\ncases: [{a: 1.10}]\nexpect: {output: {matches: '^${case.a}'}}"
    [scenario] = load(write("s.yaml", text))
    assert scenario.spec.goal == "${env.SHOP} ${case.a} 1.10"
    assert scenario.spec.expect.output[0].matches == r"^1\.10"


def test_the_shipped_schema_is_current_and_fits_the_examples(project):
    schema = json.loads((project / "orchestrator/scenario/schema.json").read_text(encoding="utf-8"))
    assert schema == json_schema(), "run: python -m planact.scenario.file.spec > orchestrator/scenario/schema.json"
    validator = jsonschema.Draft202012Validator(schema)
    for path in [*project.glob("scenarios/*.yaml"), *project.glob("benchmarks/evals/*.yaml")]:
        validator.validate(read_document(path).plain())
    assert not validator.is_valid({"goal": "x", "expect": {"output": {"contain": "x"}}})
