# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: What does tea cost?
orchestrator: shop.py:till
expect:
  status: succeeded
  output:
    equals: |-
      | cents |
      | --- |
      | 12 |
  tasks:
    cost: succeeded
    sum: succeeded
  called:
    - price
  revisions: 1
