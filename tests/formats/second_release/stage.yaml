# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Buy everything on the list.
inputs:
  items:
    - tea
    - mlik
    - rice
    - slat
orchestrator: shop.py:till
plan:
  tasks:
    - id: cost
      tool: price
      arguments:
        item: ${item}
      for_each: inputs.items
    - id: buy
      tool: pay
      arguments:
        item: ${item.item}
        cents: ${item.cents}
      after:
        - cost
      for_each: cost
expect:
  status: succeeded
  output:
    equals: Everything is bought.
  tasks:
    cost: succeeded
    buy: succeeded
  called:
    - pay
    - price
  revisions: 0
