# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: The built-in analyst over SQLite. Its first query is wrong, and the error tells it how to mend it.

goal: Which month was worst for revenue?

roles:
  - {use: analyst, path: ../samples/sales.csv}

replies:
  coordinator:
    - call: sql_query
      with: {sql: "SELECT substr(date, 1, 7), sum(amount) FROM sales GROUP BY 1 ORDER BY 2 LIMIT 1"}
    - call: sql_query
      with: {sql: "SELECT substr(date, 1, 7), sum(revenue) FROM sales GROUP BY 1 ORDER BY 2 LIMIT 1"}
    - August 2026 was the worst month, with a revenue of 38,189.40.

expect:
  output: {matches: August|2026-08, near: 38189.4, within: 0.5}
  called: {tool: sql_query, times: {min: 1, max: 3}}
  at_most: {model_calls: 4, tokens: 20000}
