# Captured from a run. If that run went wrong, make `expect` say what it should have done.
format: 1
goal: Keep the header of the stock list.
inputs:
  files:
    - $file: stock.csv
      media_type: text/csv
      size: 18
      sha256: e034146ef8726c85a270aec5d5ca3f68a1cdbc55e9e6e81b8bde9f2833e4e8af
orchestrator: shop.py:till
expect:
  status: succeeded
  output:
    equals: The header is in head.csv.
  tasks:
    first_line_1: succeeded
  called:
    - first_line
  revisions: 0
