format: 1
goal: Buy tea.
roles:
  - shop.py:team
expect:
  status: succeeded
  output:
    equals: Tea is bought.
  tasks:
    cost: succeeded
    buy: succeeded
  called:
    - pay
    - price
  revisions: 0
