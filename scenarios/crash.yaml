# yaml-language-server: $schema=../orchestrator/scenario/schema.json
format: 2
description: >
  The process dies just after a payment, before its result is stored. The resumed run neither pays again nor repeats
  a model call: it asks a person what came of the payment.

goal: Pay invoice 77 and tell me the receipt's number.
reflect: false

roles:
  - {name: bookkeeper, description: Pays invoices., tools: pay}

tools:
  pay:
    description: Pay an invoice.
    parameters:
      invoice: {type: integer, description: The invoice's number.}
    stubs: {returns: {receipt: R-501}}

plan:
  - {id: payment, role: bookkeeper, instruction: Pay the invoice.}

faults:
  - {fault: crash, tool: pay}

decisions:
  - {kind: unknown_outcome, choice: answer, value: {receipt: R-501}}

replies:
  payment:
    - {call: pay, with: {invoice: 77}}
    - Paid. The receipt is R-501.

expect:
  output: {contains: R-501}
  called: {tool: pay, times: 1}
  at_most: {model_calls: 2}
