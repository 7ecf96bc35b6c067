context: A talk about a late parcel
pass_mark: 50
roles: [agent]
dimensions: {manners: 30, facts: 50}
items:
  - {id: sorry, description: Apologises, dimension: manners}
  - {id: friday, description: Gives a day, dimension: facts, weight: 2, required: true, guidance: A weekday is enough}
  - {id: blame, description: Blames the other side, dimension: facts, weight: -1}
judged:
  tone: {max: 20, rubric: Warm and plain}
