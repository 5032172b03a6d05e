"""Groups reasons by their words or meaning. The same reasons give the same groups, in any order.

A sample is clustered by average linkage on the cosine of TF-IDF vectors or embeddings, and then
every reason joins the nearest group. So the cost grows in step with the number of reasons.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from heapq import nsmallest
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import snowballstemmer
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

_SAMPLE_MAX = 2000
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


class _Nearness(NamedTuple):
    """How near reasons must be, as shares of the distance between unrelated ones."""

    # Two groups merge while their reasons' mean distance is this much less.
    margin: float
    # Reasons that are nearer than this always merge, even if all of them are.
    distance_min: float
    # A reason joins a group only if it is this near to the centre.
    member: float


_FOR_WORDS = _Nearness(0.08, 0.3, 0.7)
_FOR_EMBEDDINGS = _Nearness(0.3, 0.1, 0.55)


class ReasonCluster(NamedTuple):
    # Those that best tell it from the other reasons.
    words: list[str]
    # Indexes of its reasons, the most typical first.
    members: list[int]


def clusters_in(
    reasons: Sequence[str], embeddings: Mapping[str, Any] | None = None
) -> list[ReasonCluster]:
    """A reason is in one cluster at most, and a cluster has at least two."""
    sample = _sample_of(reasons)
    distinct = list(dict.fromkeys(reasons))
    if embeddings is None:
        vectors, limits = _tf_idf(sample, distinct), _FOR_WORDS
    else:
        vectors, limits = np.array([embeddings[one] for one in distinct]), _FOR_EMBEDDINGS
    if len(sample) < 2 or not vectors.shape[1]:
        return []
    row_of = {one: row for row, one in enumerate(distinct)}
    vectors: Any = normalize(vectors, copy=False)
    centres, cosine_min = _centres(vectors[[row_of[one] for one in sample]], limits)
    if not len(centres):
        return []
    cosines = (vectors @ centres.T)[[row_of[one] for one in reasons]]
    nearest, cosine = cosines.argmax(axis=1), cosines.max(axis=1)
    clusters = []
    for number in range(len(centres)):
        members = np.flatnonzero((nearest == number) & (cosine >= cosine_min)).tolist()
        members.sort(key=lambda index: (-cosine[index], len(reasons[index]), reasons[index]))
        if len(members) > 1:
            clusters.append(ReasonCluster(_telling([reasons[n] for n in members], sample), members))
    return clusters


def _sample_of(reasons: Sequence[str]) -> list[str]:
    """A reason that is repeated has a chance for each time."""
    copies = ((reason, n) for reason, count in Counter(reasons).items() for n in range(count))
    chosen = nsmallest(_SAMPLE_MAX, copies, key=lambda one: (crc32(ascii(one).encode()), one))
    return [reason for reason, _ in chosen]


def _tf_idf(sample: Sequence[str], reasons: Sequence[str]) -> Any:
    least = max(2, round(_WORD_SHARE_MIN * len(sample)))
    uses = Counter(stem for reason in sample for stem in _stems(reason))
    if not (vocabulary := sorted(stem for stem, count in uses.items() if count >= least)):
        return np.zeros((len(reasons), 0))
    vectorizer: Any = TfidfVectorizer(analyzer=_stems, vocabulary=vocabulary)  # pyright: ignore[reportArgumentType]
    return vectorizer.fit(sample).transform(reasons)


def _centres(vectors: Any, limits: _Nearness) -> tuple[Any, float]:
    """A unit vector for each large group, and the cosine with it that a member needs."""
    distances = np.clip(1 - cosine_similarity(vectors), 0, 1)
    # Even unrelated reasons are alike if the judge begins them all in the same way.
    unrelated = float(np.quantile(distances, 0.8))
    groups = AgglomerativeClustering(
        None,  # pyright: ignore[reportArgumentType]
        metric="precomputed",
        linkage="average",
        distance_threshold=max(unrelated * (1 - limits.margin), limits.distance_min),
    ).fit_predict(distances)
    least = max(2, _GROUP_SHARE_MIN * len(groups))
    large = [group for group, size in sorted(Counter(groups).items()) if size >= least]
    sums = [np.ravel(vectors[groups == group].sum(axis=0)) for group in large]
    cosine_min = 1 - max(unrelated * limits.member, limits.distance_min)
    return normalize(sums) if sums else [], cosine_min


def _telling(reasons: Sequence[str], sample: Sequence[str]) -> list[str]:
    """The words whose stems are most above their usual frequency, as most often written."""
    own = reasons[:: 1 + len(reasons) // _SAMPLE_MAX]
    inside, usual = (Counter(s for one in texts for s in _stems(one)) for texts in (own, sample))
    ranked = sorted(inside, key=lambda s: (usual[s] / len(sample) / 2 - inside[s] / len(own), s))
    uses = Counter(word for reason in own for word in _words(reason))
    spellings = {_stem(word): word for word, _ in reversed(uses.most_common())}
    return [spellings[stem] for stem in ranked[:_WORDS_MAX]]


def _stems(reason: str) -> list[str]:
    return sorted(set(map(_stem, _words(reason))))


def _words(reason: str) -> list[str]:
    return [word for word in _WORD.findall(reason.lower()) if word not in _IGNORED]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return _STEMMER.stemWord(word)
