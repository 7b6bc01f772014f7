# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: Research, then a report. The review finds that the report left a cause out, and only the report is redone.

goal: Write a short report on why sales fell in the West.
reflect: always  # the critic sees the answer even though no task failed

roles:
  - {use: researcher, path: ../samples/notes}
  - writer

replies:
  coordinator:
    - call: plan
      with:
        tasks:
          - {id: causes, role: researcher, instruction: Find out why sales fell in the West.}
          - &report {id: report, role: writer, instruction: Write the report., after: [causes], writes: [report.md]}
    - The report is in report.md.
  causes:
    - {call: read_document, with: {source: 2026-10-06-quarter-review.md}}
    - >-
      A late warehouse move left shops without stock, and the largest chain then took its autumn order to a competitor
      [source: 2026-10-06-quarter-review.md].
  report@1:
    - {call: write_artifact, with: {name: report.md, content: A late warehouse move left shops without stock.}}
    - I wrote report.md.
  review@1:
    verdict: revise
    assessment: The research found two causes, and the report gives one, without its source.
    evidence: [causes, report]
    tasks:
      - <<: *report
        instruction: Write the report, with both causes and their source.
  report@2:
    - call: write_artifact
      with:
        name: report.md
        content: &text |
          # Why the West fell

          A late warehouse move left shops without stock. Because of the delays, the largest chain took its autumn
          order to a competitor [source: 2026-10-06-quarter-review.md].
    - I wrote report.md.
  review@2: {verdict: accept, answer: *text}

expect:
  revisions: 1
  artifacts:
    report.md:
      contains: [warehouse, competitor, "[source: 2026-10-06-quarter-review.md]"]
  called: {tool: read_document, times: 1}
