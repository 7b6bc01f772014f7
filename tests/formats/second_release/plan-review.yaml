# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea and milk.
orchestrator: shop.py:shop
review_plan: true
decisions:
  - choice: approve
    id: rc6e68f997
  - choice: approve
    id: rebb9ed538
reflect: always
expect:
  status: succeeded
  output:
    equals: Tea and milk are bought.
  tasks:
    buy: succeeded
  called:
    - pay
  revisions: 1
