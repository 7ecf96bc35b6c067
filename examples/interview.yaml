# A practice interview. The candidate is the user, and a model plays the interviewer.
context: A first interview for a support role
pass_mark: 60
items:
  - {id: oncall, description: Confirms that they can be on call, required: true, guidance: A plain yes counts}
  - {id: example, description: Gives an example of a problem that they solved, weight: 2}
  - {id: asks, description: Asks about the team}
  - {id: blames, description: Blames a colleague, weight: -2}
