# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Get tea ready for Ann.
orchestrator: shop.py:house
expect:
  status: succeeded
  output:
    equals: Tea is bought, and Ann is invited.
  tasks:
    meal: succeeded
    meal.buy: succeeded
    meal.ask: succeeded
  called:
    - invite
    - pay
  revisions: 0
