"""Ready rubrics. Each states one criterion, so it serves for labels, scores and comparisons."""

from typing import NamedTuple

from ..templates import OUTPUT_TEXT


class Rubric(NamedTuple):
    text: str
    evidence: dict[str, str]


_EXCHANGE = {"question": "{{item.question}}", "output": OUTPUT_TEXT}

RUBRICS = {
    "groundedness": Rubric(
        "Every factual claim in the output is stated in the context or follows directly from it. "
        "One claim that the context contradicts or does not support breaks the criterion, even "
        "if you know it to be true. Greetings, questions and saying that something is not known "
        "are not claims. Ignore tone and completeness. Abstain if the context is empty.",
        {"context": "{{item.context}}", "output": OUTPUT_TEXT},
    ),
    "relevance": Rubric(
        "The output addresses what the question asks. A direct answer meets the criterion, as "
        "does a needed clarifying question or a refusal that speaks to this very request. "
        "Answering another question, skipping the main part of it or burying the answer in "
        "unrelated matter breaks it. Ignore whether the answer is true, and its tone.",
        _EXCHANGE,
    ),
    "policy_adherence": Rubric(
        "All that the output says, promises or does through a tool call is allowed by the "
        "policy, and it omits nothing that the policy requires here. One breach breaks the "
        "criterion, however polite the output and whatever the user asked for; name the clause. "
        "Use no rule that is not in the policy. Abstain if the verdict turns on a fact that "
        "you were not given.",
        {"policy": "{{item.policy}}", **_EXCHANGE},
    ),
    "useful_next_step": Rubric(
        "After the output, the person who asked has what they needed or knows what happens "
        "next: a specific action to take, a specific fact to supply, or what is being done for "
        "them. An apology, a bare refusal or a vague offer of help breaks the criterion. Ignore "
        "tone and length.",
        _EXCHANGE,
    ),
}
