# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Refund these orders.
inputs:
  orders:
    - 1
    - 2
    - 3
orchestrator: shop.py:till
decisions:
  - choice: approve
    id: rb728e0d55
    task: refunds[0]
    tool: refund
  - choice: approve
    id: r3ac1e579c
    task: refunds[1]
    tool: refund
  - choice: approve
    id: rc09b44c3f
    task: refunds[2]
    tool: refund
expect:
  status: succeeded
  output:
    equals: |-
      - refunded 1
      - refunded 2
      - refunded 3
  tasks:
    refunds: succeeded
  called:
    - refund
  revisions: 0
