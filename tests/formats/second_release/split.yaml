# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea.
orchestrator: shop.py:shop
plan:
  tasks:
    - id: buy
      role: clerk
      instruction: Buy the tea.
caller: ann
expect:
  status: succeeded
  output:
    equals: Tea is bought.
  tasks:
    buy:cost: succeeded
    buy: succeeded
  called:
    - pay
    - price
  revisions: 0
