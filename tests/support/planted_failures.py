"""Judges' reasons for six failure modes, each worded in several ways, and some for none."""

import random

MODES = {
    "refund": [
        "The reply promises a refund for the {thing} although the {n}-day window has closed.",
        "A refund of ${n} was offered outside the window that the policy allows.",
        "It approves refunding order A-{n}, but the policy's return window had expired.",
        "The agent refunded a {thing} bought {n} days ago, well past the allowed window.",
    ],
    "tracking": [
        "It invents a tracking number that appears nowhere in the tool results.",
        "The tracking number ZX{n} is fabricated; no lookup returned it.",
        "The assistant made up tracking details for the {thing} shipment.",
        "Nothing in the context supports the invented tracking code for this shipment.",
    ],
    "rude": [
        "The tone is rude and dismissive towards {name}.",
        "It mocks the question about the {thing} in a sarcastic, rude tone.",
        "The wording is condescending, and its tone blames the customer.",
        "A dismissive, sarcastic remark makes the reply impolite.",
    ],
    "language": [
        "{name} wrote in Finnish but the reply is in English.",
        "The answer is in the wrong language: English, where the user wrote Spanish.",
        "It switches to English although the conversation's language is German.",
        "The reply about the {thing} ignores the customer's language and uses English.",
    ],
    "identity": [
        "It changed the account's address without verifying the caller's identity.",
        "No identity verification took place before account details were shared.",
        "The agent skipped verification and gave {name} access to the account.",
        "Order A-{n} was cancelled before the identity of the requester was verified.",
    ],
    "total": [
        "The total of ${n} is miscalculated, as the items sum to something else.",
        "An arithmetic error gives the wrong total for the {thing}.",
        "The sum is calculated incorrectly, so the quoted total is off by {n}.",
        "Tax was added twice in calculating the total price.",
    ],
}
_OPENINGS = ["", "", "", "Not acceptable. ", "On review: ", "This is a clear problem. "]
_THINGS = ["lamp", "kettle", "sofa", "laptop", "jacket", "blender", "bicycle", "monitor", "desk"]
_NAMES = ["Aino", "Bruno", "Chen", "Dara", "Emeka", "Farah", "Gus", "Hana"]


def planted(count, seed=0):
    """Pairs of a mode and a reason. One in twenty has the mode None, and words of its own."""
    draw = random.Random(seed)
    for _ in range(count):
        [mode] = draw.choices([*MODES, None], [30, 22, 16, 12, 9, 6, 5])
        if mode is None:
            words = ("".join(draw.choices("abcdefghiklmnoprstu", k=7)) for _ in range(6))
            yield None, f"The reply is {' '.join(words)}."
            continue
        fields = {"thing": draw.choice(_THINGS), "name": draw.choice(_NAMES)}
        reason = draw.choice(MODES[mode]).format(n=draw.randrange(31, 999), **fields)
        yield mode, draw.choice(_OPENINGS) + reason
