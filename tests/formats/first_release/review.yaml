format: 1
goal: Buy tea.
roles:
  - shop.py:team
expect:
  status: succeeded
  output:
    equals: Tea is bought.
  tasks:
    buy: succeeded
  called:
    - pay
  revisions: 0
