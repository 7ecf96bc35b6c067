targets:
  live: {url: "${AGENT_URL}/chat"}
metrics: [{name: polite, rubric: "Is it polite?"}]
gate: {pass_rate: 0}
files: [questions.csv]
