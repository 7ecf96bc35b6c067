# yaml-language-server: $schema=evals.schema.json
# Run this suite with: evenhand run
name: support

targets:                  # One is scored. Two or more are compared with the first.
  bot: toy_bot.py:answer
  # live:                 # Your own agent, in place of the toy.
  #   url: ${AGENT_URL}/chat
  #   headers: {Authorization: "Bearer ${AGENT_KEY}"}
  #   body: {session: "{session}", message: "{input}"}
  #   output: reply       # Where the response has the reply,
  #   trajectory: steps   # and the tool calls.

# metrics: [answer_relevance]   # For every case. This one needs a judge, as in: evenhand run --judge local
# trials: 3                     # Run each case three times, to find the flaky ones.
# gate: {pass_rate: 0.9}        # By default, every case must pass.

cases:
  - id: hours
    input: When do you open?
    expect:
      contains: nine      # Also not_contains, equals, regex, not_regex, json_schema and rubric.

  - id: refund
    input: Refund order 12.
    expect:
      contains: 5 days
      calls: [{name: issue_refund, arguments: {order: "12"}}]   # To prove that it worked, add its `result`.
      never_calls: [delete_account]

  - id: remembers
    turns:                # A script, in one session.
      - I want a refund.
      - It is order 7.
    expect:
      calls: [{name: issue_refund, arguments: {order: "7"}}]

  # - id: simulated       # A model plays the user.
  #   user: {goal: Get a refund for order 12., persona: Impatient, max_turns: 4}
  #   expect: {calls: [issue_refund]}
