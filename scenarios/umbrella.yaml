# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: Check the weather, and set a reminder only if it rains. Each case takes one branch.

cases:
  - {id: rain, city: Bergen, reminder: succeeded, reminders: 1, answer: It will rain in Bergen; I set a reminder.}
  - {id: dry, city: Seville, reminder: skipped, reminders: 0, answer: Seville stays dry; you need no umbrella.}

goal: If it is going to rain in ${case.city}, remind me to take an umbrella.

tools:
  weather:
    description: Today's forecast for a city.
    parameters:
      city: {type: string, description: The city's name.}
    effect: read
    stubs:
      - {with: {city: Bergen}, returns: {sky: rain, rain_mm: 12}}
      - {with: {city: Seville}, returns: {sky: clear, rain_mm: 0}}
  remind:
    description: Set a reminder on the user's phone.
    parameters:
      text: {type: string, description: What to say.}
    stubs:
      - returns: {set: true}

replies:
  coordinator:
    - call: plan
      with:
        tasks:
          - id: sky
            tool: weather
            arguments: {city: "${case.city}"}
          - id: reminder
            tool: remind
            arguments: {text: "Take an umbrella: ${sky.rain_mm} mm of rain today."}
            when: {ref: sky.rain_mm, op: ">", value: 0}
    - ${case.answer}

expect:
  tasks:
    reminder: ${case.reminder}
  called:
    - {tool: weather, with: {city: "${case.city}"}}
    - {tool: remind, times: "${case.reminders}"}
  at_most: {model_calls: 2}
