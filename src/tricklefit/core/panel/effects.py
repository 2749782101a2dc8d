"""Each key's own level, slopes and noise: a model of random effects, whose prior is learned from the fleet.

A new key starts at the fleet's mean, and leaves it as fast as the keys have turned out to differ (empirical Bayes).
"""

import math

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.features.scaler import FAR_OUT, Scaler
from tricklefit.core.jit.compiled import Indices
from tricklefit.core.panel import regressions
from tricklefit.core.panel.keys import Keys
from tricklefit.core.panel.regressions import (
    DRIFT,
    FLEET_NOISE,
    FLEET_WITNESSES,
    LARGEST,
    MEAN,
    NOISE,
    SCALARS,
    TRACE_GAIN,
    TRACE_SQUARES,
    VARIANCE,
    WITNESSES,
    Fleet,
)
from tricklefit.core.state import State, require, within

MOST_SLOPES = 16
"""A key's bytes grow with the square of its slopes. Further numbers have only the slope that all keys share."""
_SURVEYED_KEYS = 256
_LEAST_DRIFT, _FIRST_DRIFT, _MOST_DRIFT = 1e-6, 1e-3, 1.0
_DRIFT_SHARE = 0.003
_TINY, _WIDEST_ODDS = 1e-250, 6.0


class Effects:
    def __init__(self, state: State, keys: Keys, sloped: list[int], *, binary: bool, drifts: bool) -> None:
        """`sloped` are places among the dense features. Unless levels `drift`, a key's history follows them."""
        self._keys, self._binary, self._drifts = keys, binary, drifts
        self._sloped, self.slopes = sloped, len(sloped)
        terms = self.slopes + 1
        self._table = keys.add_table("effects.keys", SCALARS + 3 * terms + terms * (terms + 1) // 2)
        self._prior = state.add("effects.prior", np.array([np.zeros(terms), np.full(terms, 1 / terms)]))
        self._facts = state.add("effects.facts", np.array([1.0, 1.0, _FIRST_DRIFT, 0.0, 0.0]))
        self._scales = state.add("effects.scales", np.zeros((2, self.slopes)))

    @property
    def sizes(self) -> Floats:
        """The typical size of the part of the keys' levels in a score, and then of each slope's."""
        mean, variance = self._prior.data
        return np.asarray(np.sqrt(variance + mean**2 * (np.arange(len(mean)) > 0)))

    def predict(self, keys: Indices, numbers: Floats, shared: Floats) -> tuple[Floats, Floats]:
        out, terms = np.empty((regressions.SPREAD + 1, len(keys))), np.empty((len(keys), self.slopes + 1))
        regressions.predict_rows(self._fleet(), keys, numbers.take(self._sloped, axis=1), shared, out, terms)
        return out, terms

    def add_guesses(self, keys: Indices, this_round: int, numbers: Floats, guesses: Floats) -> None:
        regressions.guess_rows(self._fleet(), keys, this_round, numbers.take(self._sloped, axis=1), guesses)

    def learn(
        self,
        keys: Indices,
        this_round: int,
        numbers: Floats,
        shared: Floats,
        targets: Floats,
        weights: Floats,
    ) -> Floats:
        out = np.empty((regressions.SHARED_WEIGHT + 1, len(keys)))
        numbers = numbers.take(self._sloped, axis=1)
        regressions.learn_rows(self._fleet(), keys, this_round, numbers, shared, targets, weights, out)
        return out

    def noises(self, keys: Indices) -> Floats:
        return np.sqrt(self._survey(keys)[2])

    def end_round(self, scaler: Scaler | None) -> None:
        facts, keys = self._facts.data, self._keys.latest(_SURVEYED_KEYS)
        if self._drifts:
            # A Gauss-Newton step on the logarithm of the drift, damped so that one round cannot decide it.
            step = facts[TRACE_GAIN] / (facts[TRACE_SQUARES] + 0.3) * 2
            drift = facts[DRIFT] * math.exp(min(max(step, -0.5), 0.5))
            # More would wipe out what tells keys apart, and the prior would then find them all alike.
            most = _DRIFT_SHARE * self._prior.data[VARIANCE, 0] / facts[FLEET_NOISE]
            facts[DRIFT] = min(max(min(drift, most), _LEAST_DRIFT), _MOST_DRIFT)
        facts[TRACE_GAIN:] = 0
        if scaler and self.slopes:
            self._rebase(self._scales_of(scaler))
        if len(keys):
            with np.errstate(all="ignore"):
                self._learn_prior(keys)

    def take_scales(self, scaler: Scaler) -> None:
        self._scales.data[:] = self._scales_of(scaler)

    def _scales_of(self, scaler: Scaler) -> Floats:
        return np.array([scaler.centres, scaler.inverse_scales])[:, self._sloped]

    def _learn_prior(self, keys: Indices) -> None:
        """One step of MacKay's fixed point (1992)."""
        prior, facts = self._prior.data, self._facts.data
        _, squares, count = self._deviations(keys, alone=False)
        # As if one more key lay far from the mean, so that a few alike do not rule out one that differs.
        unlike, widest = 1.0, _WIDEST_ODDS
        if not self._binary:
            # The mean is that of the labels themselves, or it would trade places with the shared learners' own.
            prior[MEAN] = np.clip(prior[MEAN] + self._deviations(keys, alone=True)[0], -LARGEST, LARGEST)
            self._learn_noise(self._table.data[self._keys.varying(keys)], squares[0] / (count[0] + 1))
            unlike, widest = facts[FLEET_NOISE] + prior[MEAN] ** 2 / (count + 1), LARGEST**2
        prior[VARIANCE] = np.clip((squares + unlike) / (count + 1), _TINY, widest)

    def _deviations(self, keys: Indices, *, alone: bool) -> tuple[Floats, Floats, Floats]:
        """For each term: how far the keys' mean is from the prior's, their squares about it, and how many count."""
        coefficients, settled, _ = self._survey(keys, alone=alone)
        middle, count = np.median(coefficients, axis=0), settled.sum(axis=0)
        # So that no glitch can dominate.
        reach = 5 * np.quantile(np.abs(coefficients - middle), 0.9, axis=0, method="higher")
        deviations = np.clip(coefficients, middle - reach, middle + reach) - self._prior.data[MEAN]
        # Slopes move more cautiously, since each would explain a young key's whole error by itself.
        shift = deviations.sum(axis=0) / (count + 1e-3 * len(keys) + 2 * (np.arange(len(count)) > 0))
        return shift, ((deviations - settled * shift * (not self._binary)) ** 2).sum(axis=0), count

    def _learn_noise(self, rows: Floats, level_variance: float) -> None:
        facts, rows = self._facts.data, rows[(rows[:, WITNESSES] > 0) & (rows[:, NOISE] > 0)]
        if not len(rows):
            return
        counts, logs = rows[:, WITNESSES], 2 * np.log(rows[:, NOISE])
        # The logarithm of a mean of n squares is low by about 1/n, and varies by about 2/n.
        logs += 1 / np.maximum(counts, 0.8)
        weights = counts / (counts + facts[FLEET_WITNESSES])
        mean = np.average(logs, weights=weights)
        excess = np.average((logs - mean) ** 2 - 2.5 / np.maximum(counts, 0.5), weights=weights)
        excess = (weights.sum() * max(excess, 0) + 2) / (weights.sum() + 1)
        # Until keys come back, noise cannot be told from their levels, and is taken to be no smaller.
        least = level_variance / (1 + np.maximum(counts - 0.5, 0).sum()) ** 4 * np.mean(counts < 0.5) ** 4
        facts[FLEET_NOISE] = np.clip(max(np.exp(mean), least), _TINY, LARGEST**2)
        facts[FLEET_WITNESSES] = np.clip(2 / excess, 0.1, 50)

    def _rebase(self, scales: Floats) -> None:
        """Puts the sums into the scale that the next round uses. A number that has moved too far starts anew."""
        old, terms = self._scales.data, self.slopes + 1
        if np.array_equal(old, scales):
            return
        with np.errstate(all="ignore"):
            ratios, shifts = np.nan_to_num(scales[1] / old[1], posinf=0), (old[0] - scales[0]) * scales[1]
        kept = (ratios > 1 / FAR_OUT) & (ratios < FAR_OUT) & (np.abs(shifts) < FAR_OUT)
        ratios, shifts = np.where(kept, ratios, 0), np.where(kept, shifts, 0)
        change = np.diag(np.append(1.0, ratios))
        change[1:, 0] = shifts
        table, lower = self._table.used.copy(), np.tril_indices(terms)
        first, second = change[lower[0]], change[lower[1]]
        pairs = first[:, lower[0]] * second[:, lower[1]]
        pairs += first[:, lower[1]] * second[:, lower[0]] * (lower[0] != lower[1])
        parts = np.split(table[:, SCALARS + terms :], [terms, 2 * terms], axis=1)
        for sums, linear_map in zip(parts, (change, change, pairs), strict=True):
            sums[:] = sums @ linear_map.T
        self._table.replace(table)
        mean = self._prior.data[MEAN]
        mean[1:] *= kept / np.where(kept, ratios, 1)
        mean[0] -= mean[1:] @ shifts
        old[:] = scales

    def _survey(self, keys: Indices, *, alone: bool = False) -> tuple[Floats, Floats, Floats]:
        coefficients, settled = np.empty((2, len(keys), self.slopes + 1))
        noises = np.empty(len(keys))
        regressions.survey_keys(self._fleet(), keys, alone, coefficients, settled, noises)
        return coefficients, settled, noises

    def _fleet(self) -> Fleet:
        scratch = np.empty((self.slopes + 5, self.slopes + 1))
        return Fleet(
            self._table.data, self._table.marks, self._prior.data, self._facts.data, scratch, self._binary
        )

    def check(self) -> None:
        facts, table = self._facts.used, self._table.used
        require(
            (self._prior.size, len(facts), self._scales.size) == (2, TRACE_SQUARES + 1, 2), "the fleet's size"
        )
        variances = np.append(self._prior.data[VARIANCE], facts[:TRACE_GAIN])
        require(within(facts[TRACE_GAIN:], -1e200, 1e200), "the evidence of drift")
        require(within(variances, _TINY, LARGEST**2) and facts[TRACE_SQUARES] >= 0, "a variance of the fleet")
        require(
            within(self._prior.data[MEAN], -1e120, 1e120) and facts[DRIFT] <= _MOST_DRIFT, "the fleet's mean"
        )
        require(within(table[:, NOISE], 0, 1e125) and within(table[:, WITNESSES], 0, 1e3), "a key's noise")
        require(within(table[:, regressions.SIZE], 0, LARGEST), "a key's size")
        require(within(table[:, WITNESSES + 1 :], -1e201, 1e201), "a key's sums")
