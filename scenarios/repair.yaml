# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: A tool fails, and the repair hands its task to a specialist who has another way. The model stumbles too.

goal: How many kettles are in stock?

roles:
  - name: stockkeeper
    description: Looks up stock.
    tools: [live_stock, last_count]

tools:
  live_stock: &lookup
    description: The units in the warehouse now.
    parameters:
      product: {type: string, description: The product's name.}
    effect: read
    stubs: {returns: 412}
  last_count:
    <<: *lookup
    description: The units at last night's count.
    stubs: {returns: 420}

faults:
  - {fault: error, tool: live_stock, message: the warehouse system is down}
  - {fault: 429, task: coordinator, times: 2}
  - {fault: 500, task: "repair:stock"}
  - {fault: malformed, task: stock}

replies:
  coordinator:
    - call: plan
      with:
        tasks:
          - {id: stock, tool: live_stock, arguments: {product: kettle}}
    - 420 kettles at last night's count. The live system is down.
  repair:stock:
    diagnosis: The live system is down.
    action: reassign
    role: stockkeeper
    lesson: Use last night's count, and say that it is not live.
  stock:
    - {call: last_count, with: {product: kettle}}
    - 420 at last night's count; the live figure is unavailable.

expect:
  output: {contains: 420, not_contains: 412}
  repairs: 1
  order: [live_stock, last_count]
