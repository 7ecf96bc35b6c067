# A sales rep's practice call. The rep is the user, and a model plays the customer.
graded_role: user
dimensions: {discovery: 70, courtesy: 30}
items:
  - {id: problem, description: Asks what problem the customer has, dimension: discovery, weight: 2}
  - {id: budget, description: Asks about the budget, dimension: discovery, weight: 2}
  - {id: deadline, description: Asks about the deadline, dimension: discovery}
  - {id: greeting, description: Greets the other person, dimension: courtesy}
  - {id: thanks, description: Says thank you, dimension: courtesy}
