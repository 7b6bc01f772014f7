format: 1
goal: Buy tea.
roles:
  - shop.py:team
review_plan: true
decisions:
  - choice: deny
    id: rc6e68f997
    reason: Get milk too.
  - choice: approve
    id: r7a0d14b36
expect:
  status: succeeded
  output:
    equals: Tea and milk are bought.
  tasks:
    buy: succeeded
  called:
    - pay
  revisions: 0
