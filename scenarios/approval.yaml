# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: Refunds need a person's word. One is approved, and one is denied and so never made.

goal: Refund orders 1042 and 1043.

roles:
  - {name: cashier, description: Makes refunds., tools: refund}

tools:
  refund:
    description: Pay an order's amount back.
    parameters:
      order: {type: integer, description: The order's number.}
    approval: true
    stubs: {returns: refunded}

decisions:
  - {tool: refund, with: {order: 1042}, choice: approve}
  - {tool: refund, with: {order: 1043}, choice: deny, reason: The kettle was not returned.}

replies:
  coordinator:
    - - {call: refund, with: {order: 1042}}  # two calls in one reply
      - {call: refund, with: {order: 1043}}
    - "Order 1042 is refunded. Order 1043 is not: the kettle was not returned."

expect:
  status: partial  # a write that was asked for was not made
  called: {tool: refund, with: {order: 1042}, times: 1}
  not_called: {tool: refund, with: {order: 1043}}
