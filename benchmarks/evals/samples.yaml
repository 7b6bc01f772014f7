# yaml-language-server: $schema=../../orchestrator/scenario/schema.json
description: The README's team, on its question and on small requests that need little or none of it.

cases:
  - id: readme
    goal: Which region fell most last quarter, and what do the meeting notes say about why?
    says: (?is)(?=.*West)(?=.*warehouse)
  - {id: greeting, goal: hello, says: (?i)hello|hi\b}
  - {id: sum, goal: How many kettles did we sell in all?, says: "2,?900"}
  - {id: translation, goal: Translate "thank you" into French., says: (?i)merci}
  - {id: absent, goal: What do the meeting notes say about our plans for Japan?, says: "(?i)\\b(no|not|nothing|none)\\b|n't"}
  - {id: chinese, goal: 新仓库是哪天启用的？, says: 9\s*月\s*9\s*日}

goal: ${case.goal}

roles:
  - {use: analyst, path: ../../samples/sales.csv}
  - {use: researcher, path: ../../samples/notes}

budget: {model_calls: 12}
threshold: 0  # a measurement, not a gate

expect:
  output:
    matches: ${case.says}
