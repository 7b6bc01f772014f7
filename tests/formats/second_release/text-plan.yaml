# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea.
orchestrator: shop.py:shop
review_plan: true
decisions:
  - choice: approve
    id: rc6e68f997
expect:
  status: succeeded
  output:
    equals: Tea is bought.
  tasks:
    buy: succeeded
  called:
    - pay
  revisions: 0
