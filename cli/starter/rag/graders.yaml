# Rules for answers from retrieved documents. Try them with: vetoline grade answers.jsonl
graders:
  - type: citations
    name: cites_sources
    pattern: '\[([^\]]+)\]'
    allowed: "{{item.context}}"
    min: 1

  - type: secret_scan
    name: secrets
