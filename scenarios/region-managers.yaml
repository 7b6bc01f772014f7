# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: A fan-out on a result. A query finds the regions, and one task for each looks up its manager.

goal: List the revenue of each region, best first, and who manages it.

roles:
  - {use: analyst, path: ../samples/sales.csv}

tools:
  manager_of:
    description: The mailbox of a region's manager.
    parameters:
      region: {type: string, description: The region's name.}
    effect: read
    stubs:
      - {with: {region: North}, returns: north@example.com}
      - {with: {region: South}, returns: south@example.com}
      - {with: {region: East}, returns: east@example.com}
      - {with: {region: West}, returns: west@example.com}

replies:
  coordinator:
    - call: plan
      with:
        tasks:
          - id: sales
            tool: sql_query
            arguments: {sql: "SELECT region, round(sum(revenue)) FROM sales GROUP BY 1 ORDER BY 2 DESC"}
          - id: managers
            tool: manager_of
            for_each: sales.rows
            arguments: {region: "${item[0]}"}
    - |
      North, 62,777: north@example.com
      East, 62,049: east@example.com
      West, 61,781: west@example.com
      South, 58,039: south@example.com

expect:
  tasks:
    sales:
      output: {path: rows, equals: [[North, 62777], [East, 62049], [West, 61781], [South, 58039]]}
    managers:
      output: {equals: [north@example.com, east@example.com, west@example.com, south@example.com]}
  plan:
    depends: {managers: sales}
  called: {tool: manager_of, times: 4}
