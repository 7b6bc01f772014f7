goal: Which region sold least, and why?
roles:
  - {use: analyst, path: library/sales.csv}
  - {use: researcher, path: library/notes}
expect:
  status: succeeded
  output:
    equals: "The West, with 40: the warehouse moved late [source: west.md]."
  tasks:
    least: {output: "The West, with 40."}
    cause: succeeded
  order: [sql_query, search_documents, read_document]
  revisions: 0
