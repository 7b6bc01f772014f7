# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea and milk.
orchestrator: shop.py:till
caller: ann
expect:
  status: succeeded
  output:
    equals: Tea and milk are bought.
  tasks:
    price_1: succeeded
    price_2: succeeded
    pay_1: succeeded
    pay_2: succeeded
  called:
    - pay
    - price
  revisions: 0
