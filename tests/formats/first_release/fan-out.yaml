format: 1
goal: Invite the guests.
inputs:
  guests:
    - Ann
    - Bo
    - Cy
    - Di
roles:
  - shop.py:team
expect:
  status: succeeded
  output:
    equals: All four are invited.
  tasks:
    ask: succeeded
  called:
    - {tool: invite, times: 4}
  revisions: 0
