"""How alike a text and a reference are, from 0 to 1, under OpenAI's names for the metrics."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

# Scripts written without spaces are compared character by character.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# Python's \w leaves out the vowel marks of Hebrew, Arabic and Indic words.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[{_MARKS}])++")


class Metric(NamedTuple):
    score: Callable[[str, str], float]
    library: str | None
    # Alignment takes more than linear time, so the length of each text is limited.
    chars_max: int = 1_000_000


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _fuzzy_match(text: str, reference: str) -> float:
    from rapidfuzz import fuzz, utils

    return fuzz.WRatio(text, reference, processor=utils.default_process) / 100


def _rouge_n(n: int, text: str, reference: str) -> float:
    given, wanted = words(text), words(reference)
    # Otherwise a short answer would score 0 against itself.
    n = min(n, len(wanted))
    ours, theirs = (
        Counter(zip(*(side[skip:] for skip in range(n)), strict=False)) for side in (given, wanted)
    )
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def _rouge_l(text: str, reference: str) -> float:
    from rapidfuzz.distance import LCSseq

    given, wanted = words(text), words(reference)
    return 2 * LCSseq.similarity(given, wanted) / (len(given) + len(wanted))


def _bleu(text: str, reference: str) -> float:
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    smoothing = SmoothingFunction().method1
    score: Any = sentence_bleu(
        [words(reference)], words(text), smoothing_function=smoothing, auto_reweigh=True
    )
    return score


def _gleu(text: str, reference: str) -> float:
    from nltk.translate.gleu_score import sentence_gleu

    return sentence_gleu([words(reference)], words(text))


class _NoSynonyms:
    """In place of WordNet, which would have to be downloaded."""

    def synsets(self, _word: str) -> list[str]:
        return []


def _meteor(text: str, reference: str) -> float:
    from nltk.translate.meteor_score import single_meteor_score

    wordnet: Any = _NoSynonyms()
    return single_meteor_score(words(reference), words(text), wordnet=wordnet)


METRICS = {
    "fuzzy_match": Metric(_fuzzy_match, "rapidfuzz", 20_000),
    "bleu": Metric(_bleu, "nltk"),
    "gleu": Metric(_gleu, "nltk"),
    "meteor": Metric(_meteor, "nltk", 50_000),
    **{f"rouge_{n}": Metric(partial(_rouge_n, n), None) for n in range(1, 6)},
    "rouge_l": Metric(_rouge_l, "rapidfuzz", 200_000),
}
