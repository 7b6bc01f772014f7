# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: One branch times out. The other still finishes, and the run is called partial.

goal: Get the prices of a kettle from both suppliers.
reflect: false

tools:
  quote:
    description: A supplier's price for a kettle.
    parameters:
      supplier: {type: string, description: The supplier's name.}
    effect: read
    retries: 1
    stubs: {returns: 21.5}

plan:
  - {id: near, tool: quote, arguments: {supplier: Harbour}}
  - {id: far, tool: quote, arguments: {supplier: Overseas}}

faults:
  - {fault: timeout, tool: quote, with: {supplier: Overseas}, times: 2}  # the retry too

expect:
  status: partial
  output: 21.5
  tasks:
    near: succeeded
    far: {status: failed, error: {contains: timed out}}
