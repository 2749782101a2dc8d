"""Routes support messages to teams, and takes on a new team without starting over."""

import random

from tricklefit import Client

TOPICS = {
    "billing": ["I was charged twice", "my invoice is wrong", "please refund the payment"],
    "access": ["I forgot my password", "I cannot log in", "my account is locked"],
    "shipping": ["my parcel is late", "where is my delivery", "the package never arrived"],
}
OPENINGS = ["", "Hello, ", "Urgent: ", "Good morning. "]
ENDINGS = ["", ", thanks", ". Can you help?", " again!"]
rng = random.Random(0)


def tickets(teams: list[str], count: int) -> list[tuple[dict[str, str], str]]:
    made = []
    for team in rng.choices(teams, k=count):
        body = rng.choice(OPENINGS) + rng.choice(TOPICS[team]) + rng.choice(ENDINGS)
        made.append(({"body": body, "plan": rng.choice(["free", "pro"])}, team))
    return made


with Client() as client:
    model = client.create("example-tickets", {"body": "text", "plan": "category"}, task="multiclass")
    try:
        model.learn(tickets(["billing", "access"], 200))
        # Classes need no list in advance: shipping joins with its first ticket.
        model.learn(tickets(list(TOPICS), 200))
        for body in ["two charges on one invoice", "pasword forgotten", "has my parcel been delivered?"]:
            answer = model.predict({"body": body, "plan": "pro"})
            print(f"{body} -> {answer.y} ({answer.probability:.0%})")
    finally:
        model.delete()
