format: 1
goal: Buy tea and milk, and invite Ann.
roles:
  - shop.py:team
expect:
  status: succeeded
  output:
    equals: Tea and milk are bought, and Ann is invited.
  tasks:
    buy: succeeded
    ask_ann: succeeded
  called:
    - {tool: invite, times: 1}
    - {tool: pay, with: {item: tea}, times: 1}
    - {tool: pay, with: {item: milk}, times: 1}
    - price
  revisions: 1
