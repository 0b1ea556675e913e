"""The draw count, random generators and thread count that a fit passes to its sampler."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import SFC64, Generator, RandomState, SeedSequence

from bayesreg._kernels.chain import Chain
from bayesreg._runtime.progress import Progress
from bayesreg._runtime.threads import thread_map

MIN_DIAGNOSTIC_DRAWS = 1000  # per chain; R-hat is too noisy on fewer
TIME_SLICE_SECONDS = 0.1  # a compiled loop returns this often, so that Python handles Ctrl-C


def build_seed_sequence(random_state: Any) -> SeedSequence:
    """Seed from None (system entropy), an integer, or a generator, whose state then advances."""
    if isinstance(random_state, Generator | RandomState):
        return SeedSequence(int.from_bytes(random_state.bytes(16), "little"))
    if random_state is None:
        return SeedSequence()
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return SeedSequence(int(random_state))
    raise ValueError(
        "`random_state` must be None, a non-negative integer, a RandomState or a Generator; "
        f"got {random_state!r}."
    )


class SamplerContext:
    """The settings and random generators of one fit.

    ``chain_rngs`` has one generator per chain. ``rng`` is for the calling thread only.
    """

    def __init__(
        self,
        n_draws: int = 1000,
        n_chains: int = 4,
        random_state: Any = None,
        n_threads: int = 1,
        verbose: bool | None = False,
    ) -> None:
        self.n_draws, self.n_chains, self.n_threads = n_draws, n_chains, n_threads
        seeds = build_seed_sequence(random_state).spawn(n_chains + 1)
        self.rng, *self.chain_rngs = (Generator(SFC64(seed)) for seed in seeds)
        self.progress = Progress(verbose)

    @property
    def diagnostic_length(self) -> int:
        """The chain length for the convergence diagnostics: a multiple of ``n_draws``."""
        return self.n_draws * -(-MIN_DIAGNOSTIC_DRAWS // self.n_draws)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], stage: str = ""
    ) -> Iterator[Result]:
        """Map ``function`` over ``items`` on threads, in order. ``stage`` labels the progress."""
        items = list(items)
        for done, result in enumerate(thread_map(function, items, self.n_threads), 1):
            if stage:
                self.progress.update(stage, done / len(items))
            yield result

    def advance(
        self, chains: Sequence[Chain], length: int, thinning: int = 1, stage: str = "sampling"
    ) -> ndarray:
        """Advance each chain ``length * thinning`` steps, and return the thinned states."""
        out = np.empty((len(chains), length, chains[0].size))
        done, total = [0] * len(chains), length * thinning

        def advance_chain(k: int) -> int:
            return chains[k].advance(out[k], thinning, done[k], TIME_SLICE_SECONDS)

        while running := [k for k, steps in enumerate(done) if steps < total]:
            for k, steps in zip(running, self.map(advance_chain, running), strict=True):
                done[k] = steps
            self.progress.update(stage, sum(done) / (total * len(chains)))
        return out
