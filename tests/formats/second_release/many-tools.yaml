# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy what is on shelf c.
orchestrator: shop.py:stockroom
expect:
  status: succeeded
  output:
    equals: Tea is bought.
  tasks:
    shelf_c_1: succeeded
    pay_1: succeeded
  called:
    - pay
    - shelf_c
  revisions: 0
