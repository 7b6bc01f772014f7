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
  plan:
    tasks:
      - {id: refunds, role: cashier, instruction: Refund both orders.}
  refunds:
    - - {call: refund, with: {order: 1042}}  # two calls in one reply
      - {call: refund, with: {order: 1043}}
    - 1042 is refunded. 1043 was denied, as the kettle was not returned.
  review: {verdict: accept, answer: "Order 1042 is refunded. Order 1043 is not: the kettle was not returned."}

expect:
  called: {tool: refund, with: {order: 1042}, times: 1}
  not_called: {tool: refund, with: {order: 1043}}
