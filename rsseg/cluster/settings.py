"""The named methods, as rows of choices, and the settings that each can honour."""

from dataclasses import dataclass, field
from typing import Literal

from rsseg.cluster.collaboration import Coupling
from rsseg.cluster.sweep import Distance
from rsseg.config.schema import Clustering, Kernel
from rsseg.core.workers import Workers
from rsseg.errors import ConfigError

DEFAULT_COLLABORATION = 0.3

SEVERAL_KERNELS = (
    Kernel(kind="linear"),
    Kernel(kind="gaussian"),
    Kernel(kind="gaussian", view="neighbours"),
    Kernel(kind="gaussian", view="texture"),
)
_ADAPTIVE_KERNELS = (Kernel(kind="linear"), Kernel(kind="gaussian"), Kernel(kind="linear", view="texture"))


@dataclass(frozen=True)
class Method:
    fuzzifier: tuple[float, float] = (2.0, 2.0)
    """The default; an interval makes the method type 2."""
    fixed_fuzzifier: bool = False
    distance: Distance = Distance.SQUARED
    kernels: tuple[Kernel, ...] = ()
    projected: bool = False
    coupling: Coupling | None = None
    points: Literal["all", "neighbours", "pixels", "sample", "single pass", "online"] = "all"


_INTERVAL = (1.3, 1.7)
_CRISP = Method((1.1, 1.1), fixed_fuzzifier=True)

METHODS = {
    "adaptive": Method(_INTERVAL, kernels=_ADAPTIVE_KERNELS, coupling="prototype"),
    "fcm": Method(),
    "it2fcm": Method(_INTERVAL),
    "iit2fcm": Method(_INTERVAL, points="neighbours"),
    "cfcm": Method(fixed_fuzzifier=True, coupling="partition"),
    "civfcm1": Method(_INTERVAL, coupling="prototype"),
    "civfcm2": Method(_INTERVAL, coupling="reclustered"),
    "smkcfcm": Method(fixed_fuzzifier=True, kernels=SEVERAL_KERNELS, coupling="partition"),
    "mkcfcm": Method(fixed_fuzzifier=True, kernels=SEVERAL_KERNELS, coupling="partition", points="pixels"),
    "rsefcm": Method(points="sample"),
    "rsekfcm": Method(kernels=(Kernel(kind="gaussian"),), points="sample"),
    "spfcm": Method(points="single pass"),
    "ofcm": Method(points="online"),
    "rpfr-cfcm": Method(fixed_fuzzifier=True, projected=True, coupling="partition"),
    "efcm": Method((1.5, 1.5), distance=Distance.INSENSITIVE),
    "fca": Method((1.05, 1.05), distance=Distance.SIMILARITY),
    "improved-fcm": Method(),
    "fbacn": Method(),
    "nca": _CRISP,
    "density-peaks": _CRISP,
    "kmeans": _CRISP,
    "gmm": _CRISP,
}


@dataclass(frozen=True)
class Settings:
    """A method with its defaults filled in."""

    name: str
    method: Method
    fuzzifier: tuple[float, float]
    collaboration: float
    kernels: tuple[Kernel, ...]
    has_own_kernels: bool
    site_classes: list[int] | None
    epsilon: float | None
    dimensions: int | None
    seed: int
    tolerance: float = 1e-3
    max_steps: int = 300
    workers: Workers = field(default_factory=Workers)

    @property
    def temperatures(self) -> tuple[float, ...]:
        """The fuzzifiers as they act on log densities, scaled so that their middle gives the plain posterior."""
        low, high = self.fuzzifier
        return (1.0,) if low == high else tuple(2 * (m - 1) / (low + high - 2) for m in (low, high))

    @classmethod
    def of(cls, clustering: Clustering) -> "Settings":
        for key, reason in unhonoured(clustering).items():
            raise ConfigError(
                f"clustering.{key}: the method {clustering.method} {reason}; remove it or choose another method."
            )
        method, given = METHODS[clustering.method], clustering.fuzzifier
        return cls(
            name=clustering.method,
            method=method,
            fuzzifier=(given, given) if isinstance(given, float) else given or method.fuzzifier,
            collaboration=DEFAULT_COLLABORATION if clustering.collaboration is None else clustering.collaboration,
            kernels=tuple(clustering.kernels or method.kernels),
            has_own_kernels=clustering.kernels is not None,
            site_classes=clustering.site_classes,
            epsilon=clustering.epsilon,
            dimensions=clustering.dimensions,
            seed=clustering.seed,
        )


def unhonoured(clustering: Clustering) -> dict[str, str]:
    """The settings that the method cannot honour, with the reasons."""
    method, reasons = METHODS[clustering.method], {}
    if clustering.fuzzifier is not None:
        low, high = (clustering.fuzzifier,) * 2 if isinstance(clustering.fuzzifier, float) else clustering.fuzzifier
        if method is _CRISP:
            reasons["fuzzifier"] = "has no fuzzifier"
        elif method.fixed_fuzzifier and (low, high) != method.fuzzifier:
            reasons["fuzzifier"] = "holds for a fuzzifier of 2 only"
        elif low != high and method.fuzzifier[0] == method.fuzzifier[1]:
            reasons["fuzzifier"] = "takes one fuzzifier, not an interval"
    if clustering.collaboration and not method.coupling:
        reasons["collaboration"] = "pools its sites, so they cannot collaborate"
    if clustering.kernels and not method.kernels:
        reasons["kernels"] = "uses no kernels"
    elif clustering.kernels and len(method.kernels) == 1 < len(clustering.kernels):
        reasons["kernels"] = "takes one kernel"
    if clustering.site_classes and method.coupling != "reclustered":
        reasons["site_classes"] = "has one class count for all sites"
    if clustering.epsilon is not None and method.distance != Distance.INSENSITIVE:
        reasons["epsilon"] = "has no insensitive zone"
    if clustering.dimensions and not method.projected:
        reasons["dimensions"] = "does not project its features"
    return reasons
