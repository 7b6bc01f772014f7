# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Translate the list.
inputs:
  words:
    - tea
    - milk
    - rice
    - salt
    - bread
    - jam
orchestrator: shop.py:till
plan:
  tasks:
    - id: say
      instruction: Translate this.
      for_each: inputs.words
expect:
  status: succeeded
  output:
    equals: The list is translated.
  tasks:
    say: succeeded
  revisions: 0
