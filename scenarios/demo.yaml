# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: >
  Three analyses run at once. One fails and is repaired; the coordinator then sees a gap, and redoes another to close it.

goal: Revenue fell from the second quarter of 2026 to the third. Where and when did it fall, and was it price or volume?

roles:
  - use: analyst
    path: ../samples/sales.csv

# Used only when no model is set. The queries really run, either way.
replies:
  coordinator:
    - call: plan
      with:
        intent: Locate the fall in revenue from Q2 to Q3 2026, and tell price from volume.
        assumptions: [Q2 is April to June and Q3 is July to September.]
        tasks:
          - id: by_region
            role: analyst
            instruction: Compare each region's revenue in Q2 and Q3 2026.
          - id: by_product
            role: analyst
            instruction: Compare each product's revenue in Q2 and Q3 2026.
          - id: by_month
            tool: sql_query
            arguments:
              sql: SELECT month, sum(revenue) FROM sales GROUP BY month

    # The West explains the whole fall, but nothing yet tells price from volume there. Reusing an id redoes that task.
    - call: plan
      with:
        tasks:
          - id: by_product
            role: analyst
            after: [by_region]
            instruction: For each product in the West, compare units sold and the price of a unit in Q2 and Q3 2026.

    - |
      The fall is the West's, and it is volume, not price.

      Where: the West lost 9,663 of its 35,722 in Q2. The South lost 940; the East gained 1,234 and the North 1,676.
      When:  total revenue peaked in June at 42,725, and was lowest in August at 38,189.
      Why:   the West sold 224 grinders instead of 307, and 291 kettles instead of 399.
             Prices stayed at 64.50 and 39.90.

  by_region:
    - call: sql_query
      with:
        sql: >-
          SELECT region, round(sum(iif(date < '2026-07', -revenue, revenue))) AS change,
          round(sum(revenue * (date < '2026-07'))) AS q2 FROM sales GROUP BY region ORDER BY change
    - The West fell by 9,663 from 35,722. The South fell by 940; the East rose by 1,234 and the North by 1,676.

  by_product@1:
    - call: sql_query
      with:
        sql: >-
          SELECT product, round(sum(iif(date < '2026-07', -revenue, revenue)), 1) AS change
          FROM sales GROUP BY product
    - "Both products fell: grinders by 4,579.5 and kettles by 3,112.2."

  repair:by_month:
    diagnosis: The table has no month column, only a date.
    action: reassign
    role: analyst
    lesson: Take the month from the date, with substr(date, 1, 7).

  by_month:
    - call: sql_query
      with:
        sql: SELECT substr(date, 1, 7) AS month, round(sum(revenue)) AS revenue FROM sales GROUP BY 1
    - Revenue peaked in June at 42,725, fell to 40,999 in July and 38,189 in August, and was 39,289 in September.

  by_product@2:
    - call: sql_query
      with:
        sql: >-
          SELECT product, iif(date < '2026-07', 'Q2', 'Q3') AS quarter, sum(units) AS units,
          round(sum(revenue) / sum(units), 2) AS price FROM sales WHERE region = 'West' GROUP BY 1, 2
    - Grinders went from 307 units to 224 and kettles from 399 to 291, at unchanged prices of 64.50 and 39.90.

expect:
  status: succeeded
  output:
    contains: [West, volume]
  plan:
    independent: {by_region: by_month}
    depends: {by_product: by_region}
  repairs: 1
  revisions: 1
  called:
    - {tool: sql_query, task: by_region, times: 1}  # the revision kept finished work
  at_most: {model_calls: 12}
