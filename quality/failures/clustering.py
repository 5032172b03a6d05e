"""Groups reasons by the words that they share. The same reasons give the same groups, in any order.

A sample is clustered by average linkage on the cosine of TF-IDF vectors, and then every reason
joins the nearest group. So the cost grows in step with the number of reasons.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from heapq import nsmallest
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import snowballstemmer
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.preprocessing import normalize

_SAMPLE_MAX = 2000
# Two groups merge while their reasons' mean cosine is this far above that of unrelated reasons.
_MERGE_MARGIN = 0.08
# Reasons that are nearer than this always merge, even if all of them are.
_DISTANCE_MIN = 0.3
# A reason joins a group only if its cosine with the group's centre is this high.
_MEMBER_COSINE_MIN = 0.3
# A word or a group that is rarer than this is about single cases, and not about a mode.
_WORD_SHARE_MIN = 0.01
_GROUP_SHARE_MIN = 0.02
_WORDS_MAX = 4

# Letters only, since numbers and ids tell cases apart but not modes.
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
# Judges use these whatever went wrong.
_JUDGES_WORDS = (
    *("agent", "ai", "answer", "answers", "assistant", "bot", "candidate", "customer", "model"),
    *("output", "reply", "response", "user", "fail", "fails", "failed", "rubric", "criterion"),
    *("overall", "does", "did", "doesn", "didn", "isn", "say", "says", "said", "states"),
)
_IGNORED = ENGLISH_STOP_WORDS | set(_JUDGES_WORDS)
_STEMMER = snowballstemmer.stemmer("english")


class ReasonCluster(NamedTuple):
    # Those that best tell it from the other reasons.
    words: list[str]
    # Indexes of its reasons, the most typical first.
    members: list[int]


def clusters_in(reasons: Sequence[str]) -> list[ReasonCluster]:
    """A reason is in one cluster at most, and a cluster has at least two."""
    sample = _sample_of(reasons)
    least = max(2, round(_WORD_SHARE_MIN * len(sample)))
    uses = Counter(stem for reason in sample for stem in _stems(reason))
    vocabulary = sorted(stem for stem, count in uses.items() if count >= least)
    if not vocabulary:
        return []
    vectorizer: Any = TfidfVectorizer(analyzer=_stems, vocabulary=vocabulary)  # pyright: ignore[reportArgumentType]
    centres = _centres(vectorizer.fit_transform(sample), max(2, _GROUP_SHARE_MIN * len(sample)))
    if not len(centres):
        return []
    cosines = vectorizer.transform(reasons) @ centres.T
    nearest, cosine = cosines.argmax(axis=1), cosines.max(axis=1)
    clusters = []
    for number in range(len(centres)):
        members = np.flatnonzero((nearest == number) & (cosine >= _MEMBER_COSINE_MIN)).tolist()
        members.sort(key=lambda index: (-cosine[index], len(reasons[index]), reasons[index]))
        if len(members) > 1:
            ranked = np.argsort(-centres[number], kind="stable")[:_WORDS_MAX]
            stems = [vocabulary[n] for n in ranked if centres[number, n] > 0]
            clusters.append(ReasonCluster(_spelt(stems, [reasons[n] for n in members]), members))
    return clusters


def _sample_of(reasons: Sequence[str]) -> list[str]:
    """A reason that is repeated has a chance for each time."""
    copies = ((reason, n) for reason, count in Counter(reasons).items() for n in range(count))
    chosen = nsmallest(_SAMPLE_MAX, copies, key=lambda one: (crc32(ascii(one).encode()), one))
    return [reason for reason, _ in chosen]


def _centres(vectors: Any, least: float) -> Any:
    """A unit vector for each group of at least so many."""
    distances = np.clip(1 - (vectors @ vectors.T).toarray(), 0, 1)
    # Even unrelated reasons are alike if the judge begins them all in the same way.
    unrelated = float(np.quantile(distances, 0.8))
    groups = AgglomerativeClustering(
        None,  # pyright: ignore[reportArgumentType]
        metric="precomputed",
        linkage="average",
        distance_threshold=max(unrelated * (1 - _MERGE_MARGIN), _DISTANCE_MIN),
    ).fit_predict(distances)
    large = [group for group, size in sorted(Counter(groups).items()) if size >= least]
    sums = [np.asarray(vectors[groups == group].sum(axis=0))[0] for group in large]
    return normalize(sums) if sums else []


def _spelt(stems: Sequence[str], reasons: Sequence[str]) -> list[str]:
    """Each stem as these reasons most often write it."""
    uses = Counter(word for reason in reasons[:_SAMPLE_MAX] for word in _words(reason))
    spellings = {_stem(word): word for word, _ in reversed(uses.most_common())}
    return [spellings[stem] for stem in stems if stem in spellings]


def _stems(reason: str) -> list[str]:
    return sorted(set(map(_stem, _words(reason))))


def _words(reason: str) -> list[str]:
    return [word for word in _WORD.findall(reason.lower()) if word not in _IGNORED]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return _STEMMER.stemWord(word)
