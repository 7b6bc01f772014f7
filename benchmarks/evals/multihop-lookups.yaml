# yaml-language-server: $schema=../../orchestrator/scenario/schema.json
description: The questions of multihop.yaml, for an agent that has to look each paragraph up.

cases: ${env.PLANACT_TEST_DATA}/multihop/questions.jsonl

goal: ${case.question} Answer with only a name, a date, or yes or no.

roles:
  - name: librarian
    description: Answers questions from an encyclopedia.
    instructions: Look up every person and work that matters, and rely only on the articles.
    tools: ["encyclopedia.py:look_up"]

output:
  type: object
  properties:
    answer: {type: string, maxLength: 200}
  required: [answer]
  additionalProperties: false

budget: {model_calls: 10}
threshold: 0  # a measurement, not a gate

expect:
  output: {path: answer, check: grading.py:is_the_gold_answer}
