format: 1
goal: Buy tea and milk.
roles:
  - shop.py:team
expect:
  status: succeeded
  output:
    equals: Tea and milk are bought.
  tasks:
    buy: succeeded
  called:
    - {tool: pay, with: {item: tea}, times: 1}
    - {tool: pay, with: {item: milk}, times: 1}
    - price
  revisions: 0
  repairs: 1
