# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy tea.
orchestrator: shop.py:till
reflect: always
expect:
  status: succeeded
  output:
    equals: Tea is bought.
  tasks:
    pay_1: succeeded
  called:
    - pay
  revisions: 0
