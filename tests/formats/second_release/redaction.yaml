# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Invite the owner of the account. The code is [secret].
orchestrator: shop.py:bank
expect:
  status: succeeded
  output:
    equals: Ann is invited.
  tasks:
    account_1: succeeded
    invite_1: succeeded
  called:
    - account
    - invite
  revisions: 0
