"""What the populations of the shipped circuits should compute, known by their names.

So an edited wiring, or one built on a shipped one, keeps its claims. Only numbers and the shapes of
receptive fields are read from it. What joins what, in which role and by which formula, is not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from v1circuits.analysis.verification import oracles, regions
from v1circuits.analysis.verification.claims import (
    QUANTITIES,
    Assumptions,
    Claim,
    Evidence,
    claim,
    pooled,
    pooling_of,
    tiled,
)
from v1circuits.geometry import AcrossChannels, Geometry, Neighbours, OneToOne
from v1circuits.spec.circuit import Circuit

#: A threshold up to this is a guard against round-off. A higher one is a departure.
_MOST_THRESHOLD = 1e-4
#: A cell this near a jump may fall on either side of it in float32.
_TIE = 1e-5

Claims = dict[str, Claim]


def _has(circuit: Circuit, *names: str) -> bool:
    return set(names) <= {population.name for population in circuit.populations}


def _parameter(circuit: Circuit, population: str, name: str, default: Any = None) -> Any:
    if not _has(circuit, population):
        return default
    return circuit.population(population).parameters.get(name, default)


def _column(value: Any) -> np.ndarray:
    return np.reshape(value, (-1, 1))


def _is_table1(circuit: Circuit) -> bool:
    pools = _has(circuit, "nll", "pool") or _has(circuit, "llr", "target_pool", "null_pool")
    return pools and _has(circuit, "magnitude")


def read_assumptions(circuit: Circuit, **stated: Any) -> Assumptions:
    """The statistics that a circuit's parameters imply, except for those that are stated."""
    found: dict[str, Any] = {
        "source": "filter" if _has(circuit, "filter") else circuit.inputs[0].name
    }
    if isinstance(beta := _parameter(circuit, "on", "beta"), float) and beta > 0:
        found["beta"] = beta
    if np.all((threshold := _parameter(circuit, "on", "threshold", 0.0)) <= _MOST_THRESHOLD):
        found["threshold"] = max(0.0, np.max(threshold))
    if _is_table1(circuit):
        found["prior"] = float(expit(np.mean(_parameter(circuit, "posterior", "log_odds", 0.0))))
        for side in ("target", "null", ""):
            pool, name = f"{side}_pool".lstrip("_"), f"alpha_{side}".rstrip("_")
            if (rate := _parameter(circuit, pool, "a")) is not None:
                found[name] = np.abs(rate) ** (1 / found.get("beta", 0.5))
            elif projection := pooling_of(circuit, pool):
                found[name] = projection.geometry
                for prior in ("eta", "nu"):
                    found[prior] = _parameter(circuit, pool, prior, getattr(Assumptions, prior))
    return Assumptions(**{**found, **stated})


def read_claims(circuit: Circuit, assumed: Assumptions) -> Claims:
    """The claims of whichever shipped family the circuit belongs to. There may be none."""
    families = [
        (_is_table1(circuit), _table1),
        (_has(circuit, "s1", "square", "pool", "filter", "magnitude"), _hmax),
        (
            _has(
                circuit, "simple", "simple_off", "flanks", "energy", "surround", "pool", "magnitude"
            ),
            _v1,
        ),
        (
            _has(circuit, "gate", "s1", "filter", "magnitude") and "saliency" in circuit.names,
            _gated,
        ),
        (_has(circuit, "simple", "magnitude") and _is_recurrent(circuit), _recurrent),
    ]
    claims = _resemblance(circuit)
    for belongs, family in families:
        if belongs:
            claims |= _front_end(circuit, assumed) | family(circuit, assumed)
    claims |= _second_layer(circuit)
    return {name: found for name, found in claims.items() if _has(circuit, name)}


def _geometry(circuit: Circuit, population: str) -> Geometry:
    projection = pooling_of(circuit, population)
    return projection.geometry if projection else OneToOne()


def _gathered(
    circuit: Circuit,
    name: str,
    quantity: str,
    source: str,
    reduction: str = "sum",
    then: Callable[[np.ndarray], np.ndarray] = lambda rates: rates,
) -> Claims:
    """That a population gathers `source` over its own receptive field."""
    geometry = _geometry(circuit, name)
    if not regions.knows(geometry):
        return {}
    return {name: Claim(quantity, lambda e: then(e.gather(source, geometry, reduction)))}


def _pixels(circuit: Circuit) -> str:
    return "pyramid" if _has(circuit, "pyramid") else circuit.inputs[0].name


def _front_end(circuit: Circuit, assumed: Assumptions) -> Claims:
    return {
        **_gathered(circuit, "pyramid", "bicubic copies", circuit.inputs[0].name),
        **_gathered(circuit, "filter", "the filters' correlation", _pixels(circuit)),
        **{name: claim(circuit, name, name, assumed) for name in ("on", "off", "magnitude")},
    }


def _table1(circuit: Circuit, assumed: Assumptions) -> Claims:
    claims = {n: claim(circuit, n, n, assumed) for n in QUANTITIES if _has(circuit, n)}
    simple = [name for name in circuit.names if name in oracles.SIMPLE]
    intended = oracles.RISKS.get(circuit.name, circuit.name)
    last = intended if intended in simple else simple[-1]
    for name in ("complex", "c1"):
        if _has(circuit, name) and regions.knows(_geometry(circuit, name)):
            claims[name] = pooled(last, assumed, _geometry(circuit, name), _pooling(circuit, name))
    source = "complex" if _has(circuit, "complex") else last
    claims["combined"] = Claim("eq. 13", lambda e: e.rates[source].sum(axis=0, keepdims=True))
    return claims


def _pooling(circuit: Circuit, name: str) -> str:
    projection = pooling_of(circuit, name)
    return "max" if projection and projection.reduction == "max" else "mean"


def _hmax(circuit: Circuit, assumed: Assumptions) -> Claims:
    def s1(evidence: Evidence) -> np.ndarray:
        norm = evidence.rates["pool"]
        return np.abs(assumed.responses(evidence)) / np.where(norm > 0, norm, np.inf)

    claims = {
        "square": Claim("squared pixels", lambda e: e.rates[_pixels(circuit)] ** 2),
        **_gathered(circuit, "pool", "the patch's norm", "square", then=np.sqrt),
        "s1": Claim("the normalized dot product", s1),
        "saturated": Claim("the sigmoid of S1", lambda e: expit(e.rates["s1"])),
    }
    simple, c1 = "saturated" if _has(circuit, "saturated") else "s1", "c1"
    if _has(circuit, "s1_inhibited", "c1_pooled"):
        claims |= _inhibition("s1_inhibited", simple) | _inhibition("c1", "c1_pooled")
        simple, c1 = "s1_inhibited", "c1_pooled"
    pooling = _pooling(circuit, c1)
    return claims | _gathered(circuit, c1, f"the {pooling} of {simple}", simple, pooling)


def _inhibition(name: str, source: str) -> Claims:
    def level(evidence: Evidence) -> np.ndarray:
        rates = evidence.rates[source]
        return rates.min(axis=0, keepdims=True) + 0.5 * np.ptp(rates, axis=0)

    def survivors(evidence: Evidence) -> np.ndarray:
        rates = evidence.rates[source]
        margin = rates - level(evidence)
        return np.ma.masked_array(rates * (margin >= 0), (np.abs(margin) < _TIE) & (rates > 0))

    return {
        f"{name}_negated": Claim(f"minus {source}", lambda e: -e.rates[source]),
        f"{name}_level": Claim("the middle of the orientations' range", level),
        name: Claim("lateral inhibition", survivors),
    }


def _v1(circuit: Circuit, assumed: Assumptions) -> Claims:
    gain, c50 = (_parameter(circuit, "pool", name, 1.0) for name in ("gain", "c50"))
    weights = {p.source: p.weight for p in circuit.projections if p.target == "pool"}
    # The two shares add up to 1, so the nearer pool's is implied.
    share = weights.get("surround", 0.0)

    def bands(e: Evidence) -> np.ndarray:
        return (e.rates["magnitude"].mean(axis=0) + e.rates["flanks"].mean(axis=0))[None]

    def pool(e: Evidence) -> np.ndarray:
        return gain * ((1 - share) * e.rates["energy"] + share * e.rates["surround"]) + c50**2

    def energy(e: Evidence) -> np.ndarray:
        return e.gather("magnitude", AcrossChannels(2)) / e.rates["pool"]

    return {
        **_gathered(
            circuit, "flanks", "squared filter responses", _pixels(circuit), then=np.square
        ),
        "energy": Claim("the mean energy of each band, summed", bands),
        **_gathered(circuit, "surround", "the surround's energy", "energy"),
        "pool": Claim("the normalization pool", pool),
        "simple": Claim("normalized ON cells", lambda e: e.rates["on"] / e.rates["pool"]),
        "simple_off": Claim("normalized OFF cells", lambda e: e.rates["off"] / e.rates["pool"]),
        "complex": Claim("the normalized energy of a quadrature pair", energy),
    }


def _is_recurrent(circuit: Circuit) -> bool:
    inputs = circuit.population("pool").inputs if _has(circuit, "pool") else ()
    return "feedback" in inputs and _parameter(circuit, "pool", "sigma") is not None


def _recurrent(circuit: Circuit, assumed: Assumptions) -> Claims:
    """The loop's fixed point, which is Heeger's feedforward equation."""
    sigma = _column(_parameter(circuit, "pool", "sigma"))

    def pool(e: Evidence) -> np.ndarray:
        return sigma**2 + e.rates["magnitude"].mean(axis=0, keepdims=True)

    return {
        "pool": Claim("Heeger's denominator", pool),
        "simple": Claim("Heeger's normalization", lambda e: e.rates["magnitude"] / pool(e)),
    }


def _gated(circuit: Circuit, assumed: Assumptions) -> Claims:
    under, pooling = _geometry(circuit, "s1"), _pooling(circuit, "c1")

    def compressed(saliency: np.ndarray) -> np.ndarray:
        return saliency.clip(0) ** _parameter(circuit, "gate", "beta", assumed.beta)

    return {
        **_gathered(circuit, "gate", "the compressed saliency", "saliency", then=compressed),
        "s1": Claim("gated magnitudes", lambda e: e.rates["magnitude"] * e.gather("gate", under)),
        **_gathered(circuit, "c1", f"the {pooling} of s1", "s1", pooling),
    }


def _resemblance(circuit: Circuit) -> Claims:
    """Seo & Milanfar's S, from the cosine between each patch of kernels and its neighbours'."""
    gain = _parameter(circuit, "density", "gain")
    stages = "centre", "surround", "match", "overlap", "square", "energy", "norm", "likeness"
    if gain is None or "kernels" not in circuit.names or not _has(circuit, *stages):
        return {}
    patch, surround = (getattr(_geometry(circuit, n), "size", 1) for n in ("density", "match"))

    def density(evidence: Evidence) -> np.ndarray:
        (kernels,) = regions.unflatten(evidence.rates["kernels"], evidence.layouts["kernels"])
        for side in (patch, surround):
            kernels = np.pad(kernels, [(0, 0), *[(side // 2,) * 2] * 2], mode="reflect")
        matrices = sliding_window_view(kernels, (len(kernels), patch, patch))[0]
        matrices = matrices.reshape(*matrices.shape[:2], -1)
        norms = np.linalg.norm(matrices, axis=2, keepdims=True)
        matrices = matrices / np.where(norms, norms, 1)
        windows = sliding_window_view(matrices, (surround, surround, matrices.shape[2]))[:, :, 0]
        cosines = np.einsum("yxk,yxijk->ijyx", windows[:, :, surround // 2, surround // 2], windows)
        return np.exp((cosines.reshape(surround**2, -1) - 1) * gain)

    def times(own: np.ndarray, near: np.ndarray) -> np.ndarray:
        return np.prod(tiled(own, near), axis=0)

    near, inner = Neighbours(surround), Neighbours(1, -(surround // 2))
    return {
        **_gathered(circuit, "centre", "mirrored kernels", "kernels"),
        **_gathered(circuit, "surround", "kernels mirrored again", "centre"),
        "match": Claim(
            "products of kernels", lambda e: times(e.rates["centre"], e.gather("surround", near))
        ),
        **_gathered(circuit, "overlap", "their dot products", "match"),
        "square": Claim("squared kernels", lambda e: e.rates["surround"] ** 2),
        **_gathered(circuit, "energy", "their sum", "square"),
        **_gathered(circuit, "norm", "a patch's norm", "energy", then=np.sqrt),
        "norms": Claim(
            "products of norms", lambda e: times(e.gather("norm", inner), e.gather("norm", near))
        ),
        "tonic": Claim("1", lambda e: np.ones((1, 1))),
        "density": Claim("the kernel of the matrix cosine", density),
        "likeness": Claim("its sum", lambda e: e.rates["density"].sum(axis=0, keepdims=True)),
        "saliency": Claim("self-resemblance", lambda e: 1 / e.rates["likeness"]),
    }


def _second_layer(circuit: Circuit) -> Claims:
    sigma = _parameter(circuit, "s2", "sigma")
    if sigma is None or not _has(circuit, "c1", "c2"):
        return {}

    def tuning(squares: np.ndarray) -> np.ndarray:
        squares, width = tiled(squares, _column(sigma))
        return np.exp(-0.5 * squares / width**2)

    return {
        **_gathered(circuit, "s2", "radial basis functions of C1", "c1", then=tuning),
        **_gathered(circuit, "c2", "the max of S2", "s2", "max"),
    }
