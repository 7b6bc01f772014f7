# yaml-language-server: $schema=../../orchestrator/scenario/schema.json
description: >
  Multi-hop questions from 2WikiMultihopQA (Ho et al. 2020, Apache-2.0), each with its Wikipedia paragraphs (CC BY-SA).
  An answer passes if it is the gold one, apart from case, punctuation and articles.

cases: ${env.PLANACT_TEST_DATA}/multihop/questions.jsonl

goal: ${case.question} Answer with only a name, a date, or yes or no.
inputs:
  paragraphs: ${case.context}

roles:
  - name: reader
    description: Finds facts in the input paragraphs, and reasons from them.
    instructions: Use only the paragraphs. Several people and works have nearly the same name.

output:
  type: object
  properties:
    answer: {type: string, maxLength: 200}
  required: [answer]
  additionalProperties: false

budget: {tokens: 100000}
threshold: 0  # a measurement, not a gate

expect:
  output: {path: answer, check: grading.py:is_the_gold_answer}
