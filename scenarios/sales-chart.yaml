# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: Figures, two charts and their cause, from the files in samples/. It needs the `charts` extra.

goal: Report on last quarter's sales by region, with charts, and explain the largest change.

roles:
  - {use: analyst, path: ../samples/sales.csv}
  - {use: researcher, path: ../samples/notes}

replies:
  coordinator:
    - call: plan
      with:
        tasks:
          - {id: figures, role: analyst, instruction: Compare each region's last two quarters and chart them.}
          - {id: causes, role: researcher, instruction: Find out what the meeting notes say about last quarter.}
    - |
      **The West fell by 9,663 in the third quarter**, to 26,059. No other region moved nearly as much.

      | region | change |
      |---|--:|
      | North | +1,676 |
      | East | +1,234 |
      | South | -940 |
      | West | -9,663 |

      A late warehouse move left the West's shops without stock, and its largest retail chain then took its autumn
      order to a competitor [source: 2026-10-06-quarter-review.md].
  figures:
    - call: sql_query
      with:
        sql: >-
          SELECT region, round(sum(revenue) FILTER (WHERE date >= '2026-07')) AS third_quarter,
          round(sum(iif(date >= '2026-07', revenue, -revenue))) AS change FROM sales GROUP BY 1 ORDER BY 3
    - call: chart_query
      with:
        sql: SELECT substr(date, 1, 7) AS month, region, sum(revenue) AS revenue FROM sales GROUP BY 1, 2
        kind: line
        title: The West fell from first to last in two months
        name: revenue-by-month.png
    - call: chart_query
      with:
        sql: >-
          SELECT region, iif(date >= '2026-07', 'Q3', 'Q2') AS quarter, sum(revenue) AS revenue
          FROM sales GROUP BY 1, 2
        kind: bar
        title: Revenue by region and quarter, 2026
        name: revenue-by-quarter.png
    - The West fell by 9,663 to 26,059, and the South by 940. The North rose by 1,676, and the East by 1,234.
  causes:
    - {call: search_documents, with: {query: why the West fell, title: quarter review}}
    - >-
      A late warehouse move left the West's shops without stock, and its largest chain went to a competitor
      [source: 2026-10-06-quarter-review.md].

expect:
  output: {contains: [West, "9,663", warehouse]}
  called: {tool: chart_query, times: 2}
