# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea and milk, and invite Ann.
orchestrator: shop.py:shop
reflect: always
expect:
  status: succeeded
  output:
    equals: Tea and milk are bought, and Ann is invited.
  tasks:
    buy: succeeded
    ask_ann: succeeded
  called:
    - invite
    - pay
  revisions: 1
