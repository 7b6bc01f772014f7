# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: An agent pages on and on. That is progress, not a loop, so it is the step limit that stops it.

goal: Read the whole audit log.
reflect: false

roles:
  - {name: auditor, description: Reads logs., tools: read_log, max_steps: 3}

tools:
  read_log:
    description: One page of the log.
    parameters:
      page: {type: integer, description: Counted from 1.}
    effect: read
    stubs:
      - {with: {page: 1}, returns: Monday's entries}
      - {with: {page: 2}, returns: Tuesday's entries}

plan:
  - {id: read, role: auditor, instruction: Read every page.}

replies:
  read:
    - {call: read_log, with: {page: 1}}
    - {call: read_log, with: {page: 2}}
    - {call: read_log, with: {page: 3}}

expect:
  status: failed
  reason: {contains: step limit of 3}
  tasks:
    read:
      output: {contains: [Monday, Tuesday]}  # the work so far is kept
  not_called: {tool: read_log, with: {page: 3}}
