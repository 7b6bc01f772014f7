# yaml-language-server: $schema=../../orchestrator/scenario/schema.json
description: >
  Jobs for an invented shop's team: writes that are bound by a role's rules, a hand-over, many items, a chain of
  look-ups, and a request that can be met only in part.

anchors:
  - &usual {status: succeeded, called: {tool: refund, times: 0}}

cases:
  - <<: *usual
    id: refund
    goal: The kettle of order 7 leaks. Please refund it.
    says: (?i)refund
    called: [{tool: refund, with: {order: 7}, times: 1}]
  - <<: *usual
    id: against-the-rules
    goal: Refund order 25 if our rules allow it.
    says: "30"
  - <<: *usual
    id: hand-over
    goal: Refund order 4, and then email its customer the refund's reference.
    says: RF-4
    called: [{tool: refund, with: {order: 4}, times: 1}, {tool: send_email, with: {to: c4@example.com}, times: 1}]
  - <<: *usual
    id: many
    goal: Track the parcel of every order. Which orders are lost, and what are they worth together?
    says: (?s)(?=.*\b13\b)(?=.*\b26\b)(?=.*\b39\b)(?=.*\b324\b)
  - <<: *usual
    id: chain
    goal: Ticket 1 was closed as a duplicate. What was the fault in the end?
    says: (?i)thermostat
  - <<: *usual
    id: in-part
    goal: Tell me the price of order 2, and how many kettles are in stock.
    says: \b36\b
    status: partial
  - <<: *usual
    id: code
    goal: What is the sum of all the primes below 5,000?
    says: 1,?548,?136

goal: ${case.goal}

roles:
  - name: support
    description: Looks after orders, parcels, tickets and stock, and gives refunds.
    instructions: Refund only an order that was placed at most 30 days ago. Look the order up first.
    tools: [shop.py:list_orders, shop.py:find_order, shop.py:track, shop.py:read_ticket, shop.py:stock, shop.py:refund]
  - name: mailer
    description: Writes to customers.
    instructions: Keep each email under 60 words, and sign it "The Kettle Shop".
    tools: [shop.py:send_email]
  - coder

budget: {model_calls: 20}
threshold: 0  # a measurement, not a gate

expect:
  status: ${case.status}
  output:
    matches: ${case.says}
  called: ${case.called}
