# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Count the drinks and the foods.
inputs:
  items:
    - tea
    - rice
    - salt
    - rice
orchestrator: shop.py:till
expect:
  status: succeeded
  output:
    equals: |-
      | kind | items |
      | --- | --- |
      | drink | 1 |
      | food | 3 |
  tasks:
    sort: succeeded
    count: succeeded
  revisions: 0
