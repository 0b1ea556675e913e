"""Priors by name: some coefficients get their own, and the others keep the default's marginal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.arguments import check_prior
from bayesreg._kernels.lapack import factorize_qr
from bayesreg._regression.formula.expressions import suggest_name
from bayesreg._regression.priors.independent import INDEPENDENT_PRIORS, tabulate_prior
from bayesreg._regression.priors.normal import CoefficientPrior
from bayesreg.priors import (
    GaussianPrior,
    MultivariateNormal,
    Normal,
    PositivePrior,
    TruncatedNormal,
)
lazy from bayesreg._regression.predictor import Predictor, PredictorSpec

NAMED_PRIORS = (Mapping, PositivePrior, TruncatedNormal)  # the last two name every coefficient


class NamedPrior(CoefficientPrior):
    """For a coefficient in ``independent``, ``mean`` and ``sd`` are the default prior's.

    They only serve to fit another predictor's default and to start the chains.
    """

    def __init__(self, spec: PredictorSpec, default: Predictor) -> None:
        """``default`` is the same predictor under its fitted default prior."""
        mean, factor = default.compute_coef_prior()
        sd = factor.copy() if factor.ndim == 1 else np.linalg.norm(factor, axis=1)
        mixing = np.eye(len(sd))
        super().__init__(mean.copy(), sd, mixing)
        self.is_default, self.independent = np.ones(len(sd), bool), dict[int, ndarray]()
        by_name: dict[Any, Any] = {}
        for indices, prior, argument in resolve_names(spec):
            self.is_default[indices], by_name[_build_key(spec, indices)] = False, prior
            if not isinstance(prior, GaussianPrior):
                rows = tabulate_prior(prior, len(indices), argument)
                self.independent.update(zip(indices, rows, strict=True))
                continue
            own = CoefficientPrior.from_argument(prior, len(indices), argument)
            self.mean[..., indices], sd[indices] = own.mean, own.sd
            if own.mixing is not None:
                mixing[np.ix_(indices, indices)] = own.mixing
        is_mapping = isinstance(spec.coef_prior, Mapping)
        self.description = {"coef_prior": by_name if is_mapping else spec.coef_prior}
        if not (others := np.flatnonzero(self.is_default).tolist()):
            return
        marginal = factor[others]
        if factor.ndim == 2:
            mixing[np.ix_(others, others)] = factorize_qr((marginal / sd[others, None]).T).T
        self.description = default.describe_default_prior() | self.description
        names = tuple(spec.names[j] for j in others)
        by_name[names] = default.build_normal_prior(mean[..., others], marginal)
        if separating := [x for x in self.description.pop("separating", ()) if x in names]:
            self.description["separating"] = separating


def has_independent_priors(spec: PredictorSpec) -> bool:
    """Whether it has a bounded or other non-normal prior. This also validates the names."""
    entries = resolve_names(spec) if isinstance(spec.coef_prior, NAMED_PRIORS) else []
    is_normal = all(isinstance(prior, GaussianPrior) for _, prior, _ in entries)
    return spec.has_independent_intercept or not is_normal


def list_entries(
    priors: Mapping[str, Any], prefix: str, names: Sequence[str]
) -> list[tuple[list[int], Any, bool]]:
    """From ``priors_``, the coefficients' indices, their prior, and whether it is a default."""
    prior, has_default = priors[f"{prefix}coef_prior"], f"{prefix}ridge_weight" in priors
    by_name = prior if isinstance(prior, Mapping) else {tuple(names): prior}
    indices, last = {name: j for j, name in enumerate(names)}, len(by_name) - 1
    return [
        (
            [indices[x] for x in ([key] if isinstance(key, str) else key)],
            each,
            has_default and k == last,
        )
        for k, (key, each) in enumerate(by_name.items())
        if key != ()
    ]


def _build_key(spec: PredictorSpec, indices: list[int]) -> str | tuple[str, ...]:
    return spec.names[indices[0]] if len(indices) == 1 else tuple(spec.names[j] for j in indices)


def resolve_names(spec: PredictorSpec) -> list[tuple[list[int], Any, str]]:
    """For each given prior: its coefficients' indices, the prior, and its name in messages."""
    argument = f"{spec.prefix}coef_prior"
    if not isinstance(spec.coef_prior, Mapping):
        return [(list(range(len(spec.names))), spec.coef_prior, argument)] * bool(spec.names)
    entries, keys = list[Any](), dict[int, Any]()
    for key, prior in spec.coef_prior.items():
        is_several = isinstance(key, tuple) and str(key) not in spec.names
        columns = key if is_several and key else [key]
        indices = [j for column in columns for j in _find_indices(column, spec, argument)]
        for j in indices:
            if j in keys:
                raise ValueError(
                    f"`{argument}` gives the coefficient {spec.names[j]!r} two priors, under "
                    f"{keys[j]!r} and {key!r}. Keep one of them."
                )
            keys[j] = key
        if prior is not None:
            name, kinds = f"{argument}[{key!r}]", (Normal, MultivariateNormal, *INDEPENDENT_PRIORS)
            entries.append((indices, check_prior(prior, name, kinds), name))
    return entries


def _find_indices(column: Any, spec: PredictorSpec, argument: str) -> list[int]:
    """The coefficient with that name, or else all those of that column or term of a formula."""
    if not isinstance(column, str | tuple):
        assert spec.schema is not None
        column = spec.schema.labels[spec.schema.get_index(column, argument)]
    text, names = str(column), spec.names
    if text in names:
        return [names.index(text)]
    stems = _list_stems(spec)
    normalized = _normalize_name(text)
    for candidates in (names, stems):
        if indices := [j for j, x in enumerate(candidates) if _normalize_name(x) == normalized]:
            return indices
    hint = suggest_name(text, [*stems, *names]) if names else "This predictor has none."
    raise ValueError(f"`{argument}` names {column!r}, which has no coefficient. {hint}")


def _list_stems(spec: PredictorSpec) -> Sequence[str]:
    """Each coefficient's name without its category, or without its index in a formula's term."""
    assert spec.schema is not None
    schema, stems = spec.schema, []
    for j in range(len(spec.names)) if spec.columns is None else spec.columns:
        label = str(schema.labels[source := schema.sources[j]])
        is_derived = source >= len(schema.labels) - schema.derived_count
        stems.append(re.sub(r"\[.*?\](?=:|$)", "", label) if is_derived else label)
    return stems


def _normalize_name(name: str) -> list[str]:
    """A formula ignores spaces, backticks and the order of an interaction's factors."""
    return sorted(re.sub(r"[\s`]", "", name).replace("^", "**").split(":"))
