# yaml-language-server: $schema=../../orchestrator/scenario/schema.json
description: >
  The questions of chinook.yaml, answered in plain text. An answer passes if it gives every value of the gold query's
  result, so this suits the questions whose results are short.

cases: ${env.PLANACT_TEST_DATA}/chinook/questions.jsonl

goal: ${case.question}

roles:
  - use: analyst
    path: ${env.PLANACT_TEST_DATA}/chinook/chinook.sqlite

budget: {model_calls: 10}
threshold: 0  # a measurement, not a gate

expect:
  status: [succeeded, partial, failed]  # only the answer is graded
  output: {check: grading.py:gives_the_gold_values}
