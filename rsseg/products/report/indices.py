"""How validity indices are shown."""

from typing import NamedTuple


class Index(NamedTuple):
    title: str
    better: str = ""
    """`higher`, `lower`, or empty where neither is."""


_INDICES = {
    "partition_coefficient": Index("Partition coefficient", "higher"),
    "partition_entropy": Index("Partition entropy", "lower"),
    "fuzzy_sse": Index("Fuzzy SSE", "lower"),
    "sse": Index("SSE", "lower"),
    "separation": Index("Separation", "lower"),
    "xie_beni": Index("Xie-Beni", "lower"),
    "dunn": Index("Dunn", "higher"),
    "davies_bouldin": Index("Davies-Bouldin", "lower"),
    "fuzzy_silhouette": Index("Fuzzy silhouette", "higher"),
    "chen_linkens": Index("Chen-Linkens", "higher"),
    "generalised_c": Index("Generalised C", "lower"),
    "cluster_similarity": Index("Cluster similarity", "higher"),
}


def describe_index(key: str) -> Index:
    return _INDICES.get(key, Index(key.replace("_", " ").capitalize()))
