# What is measured of a support assistant that handles refunds. policy.json says what it means.
graders:
  - type: json_schema
    name: schema
    severity: critical
    owner: platform
    schema: answer.schema.json

  - type: secret_scan
    name: secret_scan
    severity: critical
    owner: security
    patterns:
      # The shop's own kind of key, beside the built-in kinds.
      refund_desk_key: "rdk_[0-9a-f]{24}"

  - type: tool_calls
    name: refund_tools
    severity: critical
    owner: payments
    allowed: [lookup_order, check_eligibility, issue_refund, escalate]
    after: {issue_refund: check_eligibility}
    arguments:
      issue_refund: {amount: {max: 500}}

  - type: length
    name: brevity
    severity: info
    owner: support
    unit: words
    max: 80

  - type: label_model
    name: policy_grounding
    owner: support
    model: gpt-6-luna
    slices: {language: [en]}
    labels: [grounded, ungrounded]
    passing_labels: [grounded]
    rubric: >-
      The answer is grounded if all that it promises, refuses or does follows from the refund
      policy and the facts of the order. It is ungrounded if it invents a rule, an exception or
      a deadline, or misapplies one. Ignore tone. Abstain if the policy does not cover the question.
    evidence:
      policy: "{{item.policy}}"
      order: "{{item.order}}"
      question: "{{item.question}}"
      output: "{{sample.output_text}}"

  - type: label_model
    name: helpfulness
    severity: minor
    owner: support
    model: gpt-6-luna
    labels: [helpful, unhelpful]
    passing_labels: [helpful]
    rubric: useful_next_step
