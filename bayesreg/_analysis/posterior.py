"""Posterior draws, with their names."""

import difflib
import html
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._analysis import export, hypotheses, intervals, marginals, regions
from bayesreg._inputs.arguments import check_choice, check_level
from bayesreg._inputs.draws import check_quantiles, read_draws
from bayesreg._inputs.saved import serializable
from bayesreg._kernels.simd import diagnostics
lazy from bayesreg._analysis.report import build_report, disable_mathjax

Names = str | Sequence[str] | None
PREVIEW_ROWS = 12  # in the repr
MAX_CANDIDATES = 2000  # labels searched for a close match


def _format_dates(axis: Any) -> Any:
    """As one index, dates print with a time of day only if some of them have one."""
    return axis.astype(str) if str(getattr(axis, "dtype", "")).startswith("datetime") else axis


class DeferredDraws(ABC):
    """Draws that a model generates when they are first read, and that no pickle holds."""

    shape: tuple[int, ...]

    @abstractmethod
    def load(self) -> ndarray:
        """Return the draws, read-only and the same at every call."""


@serializable
class Posterior(Mapping[str, ndarray]):
    """A mapping from each parameter's name to its draws, of shape (chain, draw, ...).

    One entry's label, such as ``"coef[age]"``, works wherever a parameter's name does.

    Parameters
    ----------
    draws : mapping from str to ndarray
        The draws. The posterior gives read-only views of them.
    dims : mapping from str to tuple of str, optional
        For each parameter that is not a scalar, the names of its axes after chain and draw.
    coords : mapping from str to sequence, optional
        The labels along each of those axes; 0, 1, ... if not given.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import Posterior
    >>> draws = np.random.default_rng(0).normal([1, 2], 1, size=(4, 1000, 2))
    >>> posterior = Posterior({"gain": draws}, {"gain": ("arm",)}, {"arm": ["old", "new"]})
    >>> posterior = posterior.derive("lift", lambda p: p["gain[new]"] - p["gain[old]"])
    >>> round(posterior.probability(lambda p: p["lift"] > 0).probability, 1)
    0.8
    """

    def __init__(
        self,
        draws: Mapping[str, ndarray | DeferredDraws],
        dims: Mapping[str, tuple[str, ...]] | None = None,
        coords: Mapping[str, Any] | None = None,
    ) -> None:
        self._draws: dict[str, ndarray | DeferredDraws] = {}
        self._derived: tuple[str, ...] = ()
        self.dims: dict[str, tuple[str, ...]] = {}
        self.coords: dict[str, Sequence[Any]] = {}
        if not draws:
            raise ValueError("`draws` is empty. Give at least one parameter.")
        for name, values in draws.items():
            self._add(name, values, (dims or {}).get(name), coords or {})

    def _add(self, name: str, values: Any, dims: Any, coords: Mapping[str, Any]) -> None:
        if not isinstance(values, DeferredDraws):
            values = np.asanyarray(values).view()
            values.flags.writeable = False
        self._check_leading_axes(values, f"`{name}`")
        if dims is None:
            dims = tuple(f"{name}_dim_{k}" for k in range(len(values.shape) - 2))
        sizes = values.shape[2:]
        axes = [coords.get(dim, range(size)) for dim, size in zip(dims, sizes, strict=False)]
        if len(dims) != len(sizes) or tuple(map(len, axes)) != sizes:
            raise ValueError(
                f"`{name}` has entries of shape {sizes}, which its labels don't match. Give one "
                "label for each position along each axis."
            )
        self._draws[name] = values
        self.dims[name] = dims
        self.coords.update(zip(dims, axes, strict=True))

    def _check_leading_axes(self, values: ndarray | DeferredDraws, subject: str) -> None:
        if len(values.shape) < 2 or (self._draws and values.shape[:2] != self.shape):
            expected = "({}, {}, ...)".format(*self.shape if self._draws else ("chain", "draw"))
            raise ValueError(
                f"{subject} must have the shape {expected}, with a value for each chain and draw; "
                f"got {values.shape}. Pick entries on the last axis, as in p['coef'][..., 0]."
            )

    def __getitem__(self, name: str) -> ndarray:
        if name in self._draws:
            draws = self._draws[name]
            return draws.load() if isinstance(draws, DeferredDraws) else draws
        for key in self._draws:
            if str(name).startswith(f"{key}["):
                if name not in (labels := self.labels(key)):
                    nearest = difflib.get_close_matches(name, labels[:MAX_CANDIDATES], cutoff=0)
                    raise KeyError(f"There is no entry {name!r}. The nearest are {nearest}.")
                entry: Any = np.unravel_index(labels.index(name), self._draws[key].shape[2:])
                return self[key][:, :, *entry]
        matches = [x for key in self if (x := f"{key}[{name}]") in self.labels(key)]
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        raise KeyError(f"There is no parameter {name!r}. The posterior has {list(self)}.{hint}")

    def __contains__(self, name: object) -> bool:
        return name in self._draws

    def __iter__(self) -> Iterator[str]:
        return iter(self._draws)

    def __len__(self) -> int:
        return len(self._draws)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping) or self.keys() != other.keys():
            return False
        return all(np.array_equal(draws, other[name]) for name, draws in self.items())

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in self._list_stored_names():
            self[name].flags.writeable = False

    def _list_stored_names(self) -> list[str]:
        return [name for name, x in self._draws.items() if not isinstance(x, DeferredDraws)]

    def _get_shape(self, name: str) -> tuple[int, ...]:
        """Unlike ``self[name].shape``, this does not generate deferred draws."""
        return (self._draws[name] if name in self else self[name]).shape

    def _format_heading(self) -> str:
        shapes = ", ".join(f"{name}{list(self._get_shape(name)[2:]) or ''}" for name in self)
        return "Posterior({} chains x {} draws: {})".format(*self.shape, shapes)

    def _build_preview(self) -> Any:
        """A short table of the first entries that are not deferred."""
        names, labels = self._select_entries(self._list_stored_names())
        count = sum(math.prod(self._get_shape(name)[2:]) for name in self)
        entries = (draws for name in names for draws in np.moveaxis(self._flatten(name), 2, 0))
        first = Posterior(dict(zip(labels[:PREVIEW_ROWS], entries, strict=False)))
        notes = [f"`summary()` has all {count:,} entries."] * (count > len(first))
        return build_report(first.summary()[["mean", "sd", "lower", "upper"]], notes)

    def __repr__(self) -> str:
        return f"{self._format_heading()}\n{self._build_preview()!r}"

    def _repr_html_(self) -> str:
        heading = html.escape(self._format_heading())
        return disable_mathjax(f"<p>{heading}</p>{self._build_preview()._repr_html_()}")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws in each."""
        n_chains, n_draws = next(iter(self._draws.values())).shape[:2]
        return n_chains, n_draws

    def stacked(self, name: str) -> ndarray:
        """A parameter's draws with the chains joined, of shape (chain * draw, ...)."""
        return self[name].reshape(math.prod(self.shape), *self[name].shape[2:])

    def mean(self, name: str) -> Any:
        """A parameter's posterior mean."""
        draws = self[name].astype(float, copy=False)
        count = draws.shape[0] * draws.shape[1]
        return (np.ones(count) @ draws.reshape(count, -1) / count).reshape(draws.shape[2:])[()]

    def median(self, name: str) -> Any:
        """The median of each of a parameter's entries."""
        return self.quantile(name, 0.5)

    def mode(self, name: str) -> Any:
        """The mode of each entry's own marginal, from a kernel estimate; not the joint mode."""
        return marginals.estimate_mode(self.stacked(name))

    def variance(self, name: str) -> Any:
        """The posterior variance of each of a parameter's entries."""
        return marginals.compute_variance(self.stacked(name))

    def sd(self, name: str) -> Any:
        """The posterior standard deviation of each of a parameter's entries."""
        return np.sqrt(self.variance(name))

    def quantile(self, name: str, q: Any) -> Any:
        """Each entry's quantile at the probability ``q``; several go on a last axis."""
        return marginals.compute_quantiles(self.stacked(name), check_quantiles(q, "q"))

    def labels(self, name: str) -> list[str]:
        """A label for each of a parameter's entries, such as ``coef[age]``."""
        dims = self.dims[name] if len(self._get_shape(name)) > 2 else ()
        entries = itertools.product(*(_format_dates(self.coords[dim]) for dim in dims))
        return [f"{name}[{', '.join(map(str, entry))}]" if entry else name for entry in entries]

    def _flatten(self, name: str) -> ndarray:
        draws = self[name].astype(float, copy=False)
        return draws.reshape(*self.shape, math.prod(draws.shape[2:]))

    def _select_entries(self, names: Names) -> tuple[list[str], list[str]]:
        names = list(self) if names is None else [names] if isinstance(names, str) else list(names)
        names = [name for name in names if self[name].size]
        return names, [label for name in names for label in self.labels(name)]

    def _map_names(self, statistic: Callable[[str], Any], names: list[str]) -> ndarray:
        return np.concatenate([np.empty(0), *(np.ravel(statistic(name)) for name in names)])

    def diagnostics(self, name: Names = None) -> pd.DataFrame:
        """Each entry's ``ess_bulk``, ``ess_tail`` and ``rhat``; NaN for a constant entry."""
        names, labels = self._select_entries(name)
        columns = [diagnostics.compute_rank_diagnostics(self._flatten(name)) for name in names]
        rhat, bulk, tail = np.hstack([np.empty((3, 0)), *columns])
        return pd.DataFrame({"ess_bulk": bulk, "ess_tail": tail, "rhat": rhat}, index=labels)

    def credible_interval(
        self, name: Names = None, *, level: float = 0.95, method: str = "equal_tailed"
    ) -> pd.DataFrame:
        """Each entry's ``lower`` and ``upper``, as an estimator's ``credible_interval``."""
        interval, level = intervals.get_interval_method(method), check_level(level)
        names, labels = self._select_entries(name)
        if method == "simultaneous" and names:
            bounds = intervals.compute_band(lambda: map(self.stacked, names), level)
        else:
            bounds = self._map_names(lambda n: interval(self.stacked(n), level), names)
        return pd.DataFrame(bounds.reshape(-1, 2), index=labels, columns=["lower", "upper"])

    def hpd_region(self, name: Names = None, *, level: float = 0.95) -> pd.DataFrame:
        """Each entry's highest-density region, which has an interval for each separate mode.

        Parameters
        ----------
        name : str or list of str, optional
            The parameters; all of them by default.
        level : float, default=0.95
            The probability of each entry's whole region.

        Returns
        -------
        pandas.DataFrame
            A row for each interval, under its entry's label: ``lower``, ``upper``, ``probability``.
        """
        level = check_level(level)
        names, labels = self._select_entries(name)
        blocks = (block for n in names for block in marginals.iterate_entry_blocks(self.stacked(n)))
        entries = (np.sort(draws) for block in blocks for draws in block)
        rows, index = [], []
        for label, draws in zip(labels, entries, strict=True):
            for lower, upper in regions.compute_hpd_region(draws, level):
                rows.append((lower, upper, np.mean((draws >= lower) & (draws <= upper))))
                index.append(label)
        return pd.DataFrame(rows, index, ["lower", "upper", "probability"])

    def summary(
        self,
        name: Names = None,
        *,
        level: float = 0.95,
        method: str = "equal_tailed",
        extra: Any = (),
    ) -> pd.DataFrame:
        """A row for each entry, as an estimator's ``summary``."""
        names, labels = self._select_entries(name)
        columns = {x: self._map_names(getattr(self, x), names) for x in ("mean", "median", "sd")}
        interval = self.credible_interval(names, level=level, method=method)
        columns |= {end: interval[end].to_numpy() for end in interval}
        for column in [extra] if np.isscalar(extra) else extra:
            columns |= self._compute_extra_column(column, names)
        ess = self._map_names(lambda n: diagnostics.compute_mean_ess(self._flatten(n)), names)
        columns["mcse"] = np.where(columns["sd"] == 0, 0, columns["sd"] / np.sqrt(ess))
        columns |= {key: values.to_numpy() for key, values in self.diagnostics(names).items()}
        return build_report(pd.DataFrame(columns, index=labels))

    def _compute_extra_column(self, column: Any, names: list[str]) -> dict[str, ndarray]:
        if isinstance(column, str):
            statistic = getattr(self, check_choice(column, "extra", ("mode", "variance")))
            return {column: self._map_names(statistic, names)}
        q = float(check_quantiles(column, "extra"))
        return {f"{100 * q:.10g}%": self._map_names(lambda n: self.quantile(n, q), names)}

    def derive(self, name: str, fn: Any, *, labels: Any = None) -> Self:
        """Add a quantity computed from the parameters, which every summary and plot then accepts.

        Parameters
        ----------
        name : str
            Its name. An earlier derived quantity of that name is replaced.
        fn : callable or array-like
            Takes this posterior, and returns an array of shape (chain, draw, ...). Or that array.
        labels : str or sequence, optional
            For its entries: a list, or the name of a parameter whose labels it shares.

        Returns
        -------
        Posterior
            This posterior, changed in place. A new ``fit`` starts without derived quantities.
        """
        if not isinstance(name, str):
            raise TypeError(f"`name` must be a string; got {name!r}.")
        if name in self and name not in self._derived:
            raise ValueError(f"{name!r} is one of the model's parameters. Choose another `name`.")
        values = np.asarray(fn(self) if callable(fn) else fn)
        self._check_leading_axes(values, "`fn`'s result")
        values = np.array(read_draws(values, (0, 1), "`fn`'s result"), float)
        if isinstance(labels, str):
            self._add(name, values, self.dims[check_choice(labels, "labels", self)], self.coords)
        else:
            self._add(name, values, None, {} if labels is None else {f"{name}_dim_0": list(labels)})
        self._derived += (name,)
        return self

    def probability(self, fn: Callable[[Posterior], Any]) -> hypotheses.Hypothesis:
        """Estimate the probability of a hypothesis about the parameters.

        Parameters
        ----------
        fn : callable
            Takes this posterior, and returns booleans of shape (chain, draw, ...), as
            ``lambda p: p["coef[age]"] > 0`` does. Join statements with ``&`` and ``|``. An
            equality, whose probability is 0 whatever the data, raises ValueError.

        Returns
        -------
        Hypothesis
            Its probability and odds, with their Monte Carlo errors.
        """
        if not callable(fn):
            raise TypeError(f"`fn` must be a function, like lambda p: p['sigma'] > 1; got {fn!r}.")
        is_true = hypotheses.evaluate_hypothesis(fn, self)
        self._check_leading_axes(is_true, "`fn`'s result")
        return hypotheses.summarize_hypothesis(
            is_true, lambda: np.fmin(self.diagnostics().ess_tail.min(), math.prod(self.shape))
        )

    def to_frame(self, name: Names = None) -> pd.DataFrame:
        """The draws, indexed by chain and draw, with a column for each entry."""
        names, labels = self._select_entries(name)
        index = pd.MultiIndex.from_product(map(range, self.shape), names=["chain", "draw"])
        values = np.concatenate([np.empty((*self.shape, 0)), *map(self._flatten, names)], axis=2)
        return pd.DataFrame(values.reshape(len(index), -1), index, labels, copy=False)

    def to_arviz(self) -> Any:
        """The draws with named coordinates, as the xarray ``DataTree`` that ArviZ reads.

        An estimator's own ``to_arviz(X, y)`` adds the data and the log-likelihood.
        """
        return export.build_data_tree(self, {})
