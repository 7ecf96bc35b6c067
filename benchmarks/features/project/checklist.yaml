items:
  - {id: greets, description: Greets the agent}
  - {id: name, description: Gives their name}
  - {id: order, description: Gives an order number}
  - {id: problem, description: Describes the problem}
  - {id: date, description: Says when it happened}
  - {id: address, description: Confirms their address}
  - {id: card, description: Confirms how they paid}
  - {id: apology, description: Accepts the apology}
  - {id: options, description: Asks what the options are}
  - {id: refund, description: Asks for a refund}
  - {id: timeline, description: Asks how long it will take}
  - {id: recap, description: Repeats what was agreed}
  - {id: thanks, description: Thanks the agent}
judged:
  manner: {max: 20, rubric: Clear and polite}
