# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea, and refund order 1.
orchestrator: shop.py:till
decisions:
  - choice: approve
    id: r0459f9ed0
    task: refund_2
    tool: refund
messages:
  - text: Sorry, I meant order 2.
    during:
      - task/refund_1@1
expect:
  status: succeeded
  output:
    equals: Order 2 is refunded.
  tasks:
    pay_1: succeeded
    refund_2: succeeded
    refund_1: cancelled
  called:
    - pay
    - refund
  revisions: 0
