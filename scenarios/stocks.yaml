# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: Fetch two invented stocks' prices, compute statistics with a real tool, then analyse. The plan is given.

goal: Which was the steadier stock this week, ACME or BOLT?
output: stock_tools.py:Comparison
reflect: false

roles:
  - name: adviser
    description: Explains market statistics in plain words.

tools:
  summarise: stock_tools.py:summarise
  prices:
    description: A stock's last five closing prices.
    parameters:
      symbol: {type: string, description: Its ticker.}
    effect: read
    stubs:
      - {with: {symbol: ACME}, returns: [100, 101, 100.5, 102, 102.5]}
      - {with: {symbol: BOLT}, returns: [50, 54, 49, 55, 51]}

plan:
  - {id: acme, tool: prices, arguments: {symbol: ACME}}
  - {id: bolt, tool: prices, arguments: {symbol: BOLT}}
  - {id: acme_figures, tool: summarise, arguments: {prices: "${acme}"}, after: [acme]}
  - {id: bolt_figures, tool: summarise, arguments: {prices: "${bolt}"}, after: [bolt]}
  - {id: analysis, role: adviser, instruction: Say which was steadier and why., after: [acme_figures, bolt_figures]}

replies:
  analysis: {steadier: ACME, why: "Its daily returns varied by 0.85%, and BOLT's by 10.8%."}

expect:
  output:
    - {path: steadier, equals: ACME}
    - check: stock_tools.py:names_the_steadier
  tasks:
    acme_figures:
      output:
        - {path: mean, near: 101.2, within: 0.001}
        - {path: volatility, near: 0.85, within: 0.01}
    bolt_figures:
      output: {path: volatility, near: 10.8, within: 0.05}
  at_most: {model_calls: 1}
