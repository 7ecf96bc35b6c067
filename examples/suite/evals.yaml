# yaml-language-server: $schema=../../docs/evals.schema.json
# Is v2 of the bot better? scripts/demo runs this, with the local judge.
name: shop
targets:
  v1: shop_bot.py:v1
  v2: shop_bot.py:v2
metrics: [faithfulness]     # Does the passage that it found support what it said?
by: [topic]
gate: {against: v1, pass_rate: 0.9}
files: [cases.csv]
cases:
  - id: looks-it-up
    topic: refunds
    input: Can I have my money in cash?
    expect:
      calls: [{name: search, arguments: {topic: refunds}}]
      contains: never
  - id: follow-up
    topic: returns
    turns:
      - How long does delivery take?
      - And can I send it back?
    expect:
      regex: \b30 days\b
      not_contains: free
