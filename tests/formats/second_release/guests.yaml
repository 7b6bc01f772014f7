# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Invite the guests.
inputs:
  guests:
    - Ann
    - Bo
    - Cy
orchestrator: shop.py:shop
expect:
  status: succeeded
  output:
    equals: |-
      - invited Ann
      - invited Bo
      - invited Cy
  tasks:
    ask: succeeded
  called:
    - invite
  revisions: 0
