"""Two versions of a small support bot, and which is better. It needs no key and no download.

Run: python examples/bot.py
"""

from pathlib import Path

DELIVERY = "Orders arrive in 2 to 4 days."
ACCOUNT = "Reset your password from the sign-in page."
PAYMENT = "We take cards and PayPal."
RETURNS = "Send it back free within 30 days."
REFUNDS = "Refunds reach your card in 5 days."


def answer(question, topics):
    for reply, words in topics.items():
        if any(word in question.lower() for word in words.split(", ")):
            return reply
    return "Sorry, I do not know."


def v1(question):
    topics = {REFUNDS: "refund", DELIVERY: "delivery", ACCOUNT: "password", PAYMENT: "pay ", RETURNS: "return"}
    return answer(question, topics)


def v2(question):
    """It knows more of the words that customers use. One of them is under the wrong topic."""
    topics = {
        DELIVERY: "delivery, parcel, package, ship, arrive, courier",
        ACCOUNT: "password, log in, login, sign in, locked, account",
        PAYMENT: "pay, card, visa, amex, checkout",
        RETURNS: "return, send it back, exchange, swap, not fit, refund",
        REFUNDS: "refund, money back",
    }
    return answer(question, topics)


if __name__ == "__main__":
    from evenhand import compare_targets

    questions = Path(__file__).with_name("questions.csv")
    result = compare_targets(questions, targets={"v1": v1, "v2": v2}, metrics=["exact_match"], by="category")
    print(result.conclusion)
    for each in result.slices:
        print(f"{each.value:10} {each.difference:+.2f}  {each.finding}")
