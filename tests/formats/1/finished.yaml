# `expect` says what the run did. If that was wrong, write what it should have done.
goal: What does tea cost?
roles:
  - team.py
budget:
  tokens: 90000
expect:
  status: succeeded
  output:
    equals: Tea costs 12.
  tasks:
    look: succeeded
    check: succeeded
  called:
    - price
    - write_artifact
  revisions: 1
