# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: An agent repeats one search. It is nudged once, then stopped, well before its step limit.

goal: Find the invoice for order 1042.
reflect: false

roles:
  - {name: clerk, description: Finds documents., tools: search, max_steps: 20}

tools:
  search:
    description: Search the archive.
    parameters:
      query: {type: string, description: Words to look for.}
    effect: read
    stubs: {returns: []}

plan:
  - {id: find, role: clerk, instruction: Find the invoice.}

replies:
  find:
    - &again {call: search, with: {query: invoice 1042}}
    - *again
    - *again
    - *again

expect:
  status: failed
  reason: {contains: Stopped in a loop}
  at_most: {steps: 4}
