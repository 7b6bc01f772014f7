# yaml-language-server: $schema=../../orchestrator/scenario/schema.json
description: >
  Questions about the Chinook music shop (Luis Rocha, MIT), with gold SQL by Spider's annotators (Yu et al. 2018).
  An answer passes if its rows are those of the gold query.

cases: ${env.PLANACT_TEST_DATA}/chinook/questions.jsonl

goal: ${case.question} Answer with the rows of the result, holding only the columns asked for.

roles:
  - use: analyst
    path: ${env.PLANACT_TEST_DATA}/chinook/chinook.sqlite

output:
  type: object
  properties:
    rows: {type: array, items: {type: array, items: {type: [string, number, "null"]}}}
  required: [rows]
  additionalProperties: false

budget: {tokens: 100000}
threshold: 0  # a measurement, not a gate

expect:
  status: [succeeded, partial, failed]  # only the answer is graded
  output: {path: rows, check: grading.py:has_the_gold_rows}
