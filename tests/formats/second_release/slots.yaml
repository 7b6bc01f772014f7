# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea, and invite Ann.
orchestrator: shop.py:shop
expect:
  status: succeeded
  output:
    equals: Tea is bought, and Ann is invited.
  tasks:
    cost: succeeded
    buy: succeeded
    ask: succeeded
  called:
    - invite
    - pay
    - price
  revisions: 1
