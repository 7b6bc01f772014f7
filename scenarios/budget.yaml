# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: The budget allows two of three model calls. The run stops, keeps its work, and can be resumed.

goal: Draft a slogan, shorten it, and translate it into German.
reflect: false
budget: {model_calls: 2}

roles: writer

plan:
  - {id: draft, role: writer, instruction: Draft a slogan for a kettle.}
  - {id: shorten, role: writer, instruction: Shorten it., after: [draft]}
  - {id: translate, role: writer, instruction: Translate it into German., after: [shorten]}

replies:
  draft: Hot water before you have found your cup.
  shorten: Hot before you find your cup.

expect:
  status: over_budget
  output: Hot before you find your cup.
  tasks: {shorten: succeeded, translate: pending}
  at_most: {model_calls: 2}
