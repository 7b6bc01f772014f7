# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: 先查天气，下雨才设提醒。由一位助手自己决定调用哪些工具。

goal: 查一下天津今天的天气，如果下雨就提醒我带伞。

roles:
  - name: 助手
    description: 查询天气，设置提醒。
    tools: [weather, remind]

tools:
  weather:
    description: 查询某个城市今天的天气。
    parameters:
      city: {type: string, description: 城市名}
    effect: read
    stubs:
      - {with: {city: 天津}, returns: {天气: 中雨, 气温: 18}}
  remind:
    description: 在用户的手机上设置提醒。
    parameters:
      text: {type: string, description: 提醒的内容}
    stubs:
      - returns: 已设置

replies:
  coordinator:
    - {call: weather, with: {city: 天津}}
    - {call: remind, with: {text: 今天有中雨，记得带伞。}}
    - 天津今天中雨，气温 18 度。已提醒你带伞。

expect:
  output:
    contains: [中雨, 带伞]
  order:
    - {tool: weather, with: {city: 天津}}
    - remind
