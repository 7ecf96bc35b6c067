items:
  - {id: greets, description: Greets the agent, weight: 1}
  - {id: name, description: Gives their name, weight: 2}
  - {id: order, description: Gives an order number, weight: 3}
  - {id: problem, description: Describes the problem, weight: 4}
  - {id: date, description: Says when it happened, weight: 1}
  - {id: address, description: Confirms their address, weight: 2}
  - {id: card, description: Confirms how they paid, weight: 3}
  - {id: apology, description: Accepts the apology, weight: 4}
  - {id: options, description: Asks what the options are, weight: 1}
  - {id: refund, description: Asks for a refund, weight: 2}
  - {id: timeline, description: Asks how long it will take, weight: 3}
  - {id: recap, description: Repeats what was agreed, weight: 4}
  - {id: thanks, description: Thanks the agent, weight: 1}
judged:
  manner: {max: 20, rubric: Clear and polite}
