targets:
  bot: app.py:v2
metrics: [exact_match]
trials: 2
by: [topic]
gate: {pass_rate: 0}
files: [questions.csv]
