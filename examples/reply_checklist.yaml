# What a support reply should do.
context: A reply to a customer whose parcel is late
pass_mark: 60
items:
  - {id: sorry, description: Apologises for the delay}
  - {id: date, description: Gives a delivery date, weight: 2, required: true, guidance: A day of the week is enough}
  - {id: offer, description: Offers a refund or a replacement}
  - {id: blames, description: Blames the customer, weight: -1}
