"""Two versions of a shop's bot, which each look up a passage and answer from it. evals.yaml compares them."""

PASSAGES = {
    "delivery": "Orders arrive in 2 to 4 days. Delivery costs 5 euros.",
    "returns": "Goods can be returned within 30 days. The customer pays for the postage.",
    "refunds": "Refunds reach the card in 5 days. The shop never refunds in cash.",
}


def reply(topic, text):
    search = {"name": "search", "arguments": {"topic": topic}}
    return {"output": text, "context": [PASSAGES[topic]], "trajectory": [search]}


def topic_of(question, words):
    return next((topic for word, topic in words.items() if word in question.lower()), "delivery")


def v1(question):
    """It knows few words, and it makes up a promise about returns."""
    topic = topic_of(question, {"refund": "refunds", "return": "returns"})
    if topic == "returns":
        return reply(topic, "Goods can be returned within 30 days. The shop pays for the postage.")
    return reply(topic, PASSAGES[topic])


def v2(question):
    """It knows more words, and keeps to the passage."""
    words = {"refund": "refunds", "money": "refunds", "return": "returns", "back": "returns", "swap": "returns"}
    topic = topic_of(question, words)
    return reply(topic, PASSAGES[topic])
