"""The sparse features that a model has seen, with their names.

A piece of text is known only by its hash until several samples have had it, since a rare one may be a secret.
"""

import secrets
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch, Floats, gathered
from tricklefit.core.features import encoding
from tricklefit.core.features.encoding import Encoded, Lexicon, Scratch
from tricklefit.core.state import State, require, within
from tricklefit.ingest.columns import Columns

_SALT = np.array([secrets.randbits(64) | 1], np.uint64)
_BYTES_PER_FEATURE = 21
SPELLED_AFTER = 5
FULL, DROPPED = range(2)
CROWDED = 7 / 8
"""From this share of a budget on, stale features make room, so that new ones seldom find none."""
# Making room rewrites all sparse weights, so it makes a lot at once.
_KEPT_SHARE = 0.5
_LONGEST_CROSS = 4
NO_FEATURES = Encoded(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))


def cross_name(parts: list[str]) -> str:
    return " & ".join(parts)


class Vocabulary:
    def __init__(
        self,
        state: State,
        columns: Columns,
        crosses: list[list[str]],
        cross_ids: Sequence[int],
        input_ids: Mapping[str, int],
        budget: int,
        prefix: str = "vocabulary",
    ) -> None:
        self._blank = partial(
            Vocabulary, columns=columns, crosses=crosses, cross_ids=cross_ids, input_ids=input_ids
        )
        self._spelled_after = SPELLED_AFTER if columns.private_text else 1
        self._cross_parts, self._budget, self._feature_cost = crosses, budget, _BYTES_PER_FEATURE
        self.columns = len(columns.strings)
        self.inputs = columns.strings + list(map(cross_name, crosses))
        kinds = [
            encoding.WORDS if columns.types[name] == "text" else encoding.CATEGORY for name in columns.strings
        ]
        self._has_text = encoding.WORDS in kinds
        ids = [input_ids[name] for name in columns.strings] + list(cross_ids)
        kinds += [encoding.CROSS] * len(crosses)
        self.input_sources = encoding.KINDS * np.array(ids, np.int32) + np.array(kinds, np.int32)
        self.input_by_source = np.full(self.input_sources.max(initial=0) + encoding.KINDS, -1, np.int32)
        """A place in `inputs`."""
        texts = np.flatnonzero(np.equal(kinds, encoding.WORDS))
        self.input_by_source[self.input_sources] = np.arange(len(kinds))
        self.input_by_source[self.input_sources[texts] + encoding.CHARS - encoding.WORDS] = texts
        self._crosses = np.full((len(crosses), _LONGEST_CROSS), -1, np.int32)
        for parts, names in zip(self._crosses, crosses, strict=True):
            parts[: len(names)] = [columns.places[name] for name in names]

        self._keys = state.add(f"{prefix}.keys", np.empty(0, np.uint64), "append")
        self._sources = state.add(f"{prefix}.sources", np.empty(0, np.int32), "append")
        self._spellings = state.add(f"{prefix}.spellings", np.empty(0, np.int32), "mark")
        self._name_ends = state.add(f"{prefix}.name_ends", np.empty(0, np.int32), "append")
        self._names = state.add(f"{prefix}.names", np.empty(0, np.uint8), "append")
        self._last_used = state.add(f"{prefix}.last_used", np.empty(0, np.uint8), "mark")
        self._counters = state.add(f"{prefix}.counters", np.zeros(DROPPED + 1, np.int64))
        self._index = np.zeros(8, np.int32)
        self._indexed = self._dropped_when_indexed = 0

    def __len__(self) -> int:
        return self._keys.size

    @property
    def full(self) -> bool:
        return bool(self._counters.data[FULL])

    @property
    def dropped(self) -> int:
        return int(self._counters.data[DROPPED])

    @property
    def crowded(self) -> bool:
        return self.full or self._budget_left() < (1 - CROWDED) * self._budget

    @property
    def sources(self) -> NDArray[np.int32]:
        return self._sources.used

    def charge(self, feature_bytes: int) -> None:
        """Counts towards the budget what a learner keeps for every feature."""
        self._feature_cost += feature_bytes

    def inputs_of(self, features: NDArray[np.int32]) -> NDArray[np.int32]:
        """Each one's place in `inputs`."""
        return np.asarray(self.input_by_source[self._sources.data[features]])

    def category_columns(self, features: NDArray[np.int32]) -> NDArray[np.int32]:
        """The same for the values of categories, and -1 for other features."""
        plain = self._sources.data[features] % encoding.KINDS == encoding.CATEGORY
        return np.where(plain, self.inputs_of(features), -1)

    def encode(self, batch: Batch, *, grow: bool, again: bool = False) -> Encoded:
        """With `grow`, unknown features are added while the budget lasts; otherwise they are left out.

        Rows that come `again`, in a later epoch, do not count as further samples of their words.
        """
        cells = self.columns + len(self._crosses)
        row_bytes = int(batch.lengths.sum(axis=1).max(initial=0)) + 2 * self.columns
        row_features, batch_features, slots = cells, cells * len(batch), 0
        if self._has_text:
            row_features += encoding.GRAMS_PER_BYTE * row_bytes
            batch_features += encoding.GRAMS_PER_BYTE * (batch.chars.size + 2 * batch.lengths.size)
            slots = _power_of_two(2 * encoding.GRAMS_PER_BYTE * row_bytes)
        row_name_bytes = (encoding.NAME_BYTES_PER_BYTE + len(self._crosses)) * row_bytes
        scratch = Scratch(
            np.empty(row_bytes, np.uint8),
            np.zeros(self.columns + 1, np.int64),
            np.empty(row_bytes + 1, np.int32),
            np.empty(slots, np.uint64),
            np.zeros(self.columns, np.uint64),
            np.empty(row_bytes, np.uint64),
        )
        out = Encoded(
            np.zeros(len(batch) + 1, np.int64), np.empty(batch_features, np.int32), np.empty(batch_features)
        )
        row = 0
        while row < len(batch):
            if grow:
                self._reserve(len(self) + row_features, self._names.size + row_name_bytes)
            lexicon = self._lexicon()
            lexicon.sizes[encoding.SPELLED_AFTER] = self._spelled_after * (not again)
            row = encoding.encode_rows(
                lexicon, self.input_sources, self._crosses, batch.lengths, batch.chars, scratch, out,
                row, grow, row_features, row_name_bytes,
            )  # fmt: skip
            if grow:
                self._take_sizes(lexicon)
        return out

    @property
    def spelled(self) -> NDArray[np.int32]:
        """The features that have a spelling, in the order in which they got it."""
        spellings, features = self._spellings.used, np.empty(self._name_ends.size, np.int32)
        features[spellings[spellings >= 0]] = np.flatnonzero(spellings >= 0)
        return features

    def spelled_from(
        self, batch: Batch, features: NDArray[np.int32]
    ) -> tuple["Vocabulary", NDArray[np.int32]]:
        """A vocabulary that spells out all that the batch holds, and the numbers of these features in it."""
        own = self._blank(State(), budget=2**31 - 1)
        own._spelled_after = 1
        if len(features):
            own.encode(batch, grow=True)
        order = np.argsort(own._keys.used).astype(np.int32)
        return own, order[own._keys.used.searchsorted(self._keys.data[features], sorter=order)]

    def spelling(self, feature: int) -> tuple[int, list[str]]:
        """A spelled feature's kind, and its value; for a cross, its values."""
        place = self._spellings.data[feature]
        assert place >= 0
        start = self._name_ends.data[place - 1] if place else 0
        raw = self._names.data[start : self._name_ends.data[place]].tobytes()
        values = [part.decode(errors="replace") for part in raw.split(bytes([encoding.CROSS_SEPARATOR]))]
        return int(self._sources.data[feature]) % encoding.KINDS, values

    def name(self, feature: int) -> str:
        (kind, values), place = self.spelling(feature), self.input_by_source[self._sources.data[feature]]
        if kind == encoding.CROSS:
            pairs = zip(self._cross_parts[place - self.columns], values, strict=False)
            return cross_name([f"{name}={value}" for name, value in pairs])
        joint = {encoding.CATEGORY: "=", encoding.WORDS: ":", encoding.CHARS: "~"}[kind]
        # Punctuation is never part of a word, so "_" can stand for the spaces in a character n-gram.
        value = values[0].replace(" ", "_") if kind == encoding.CHARS else values[0]
        return f"{self.inputs[place]}{joint}{value}"

    def drop_stale(
        self, budget_shares: list[Floats], staleness: NDArray[np.int64] | None = None
    ) -> NDArray[np.int32]:
        """Keeps the features used most lately, until they take half of this budget or of a learner's.

        `staleness` is a finer measure of use than its own. Returns each feature's new number, or -1.
        """
        lengths = gathered(np.diff(self._name_ends.used, prepend=0), self._spellings.used.clip(-1), 0)
        order = np.argsort(~self._last_used.used if staleness is None else staleness, kind="stable")
        shares = [(self._feature_cost + lengths) / self._budget, *budget_shares]
        kept = np.zeros(len(self), bool)
        kept[order[: min(np.cumsum(share[order]).searchsorted(_KEPT_SHARE) for share in shares)]] = True

        # Generations count from the vocabulary's size, so those that stay must now be older than its new size.
        shrinkage = encoding.GENERATIONS_A_DOUBLING * np.log2((len(self) + 1) / (kept.sum() + 1))
        self._last_used.replace((self._last_used.used - np.ceil(shrinkage) - 1).clip(0).astype(np.uint8))
        return self.keep(kept)

    def keep(self, kept: NDArray[np.bool]) -> NDArray[np.int32]:
        """Returns each feature's new number, or -1."""
        lengths, kept_names = np.diff(self._name_ends.used, prepend=0), kept[self.spelled]
        self._counters.data[:] = 0, self.dropped + len(self) - kept.sum()
        self._names.replace(self._names.used[np.repeat(kept_names, lengths)])
        self._name_ends.replace(np.cumsum(lengths[kept_names], dtype=np.int32))
        spellings = self._spellings.used[kept]
        spellings[spellings >= 0] = (np.cumsum(kept_names) - 1)[spellings[spellings >= 0]]
        self._spellings.replace(spellings)
        for buffer in (self._last_used, self._sources, self._keys):
            buffer.replace(buffer.used[kept])
        self.refresh_index()
        return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)

    def refresh_index(self, room: int = 0, *, anew: bool = False) -> None:
        """Index the features that came with stored state. `anew` if they need not include those it had."""
        if anew or len(self._index) < 2 * max(room, len(self)) or self._dropped_when_indexed != self.dropped:
            self._index = np.zeros(_power_of_two(2 * max(room, len(self))), np.int32)
            self._indexed, self._dropped_when_indexed = 0, self.dropped
        if self._indexed < len(self):
            encoding.index_features(self._lexicon(), self._indexed)
            self._indexed = len(self)

    def check(self) -> None:
        ends, sources = self._name_ends.used, self._sources.used
        spellings = self._spellings.used
        sizes = (len(sources), len(spellings), self._last_used.size, self._counters.size)
        require(sizes == (len(self), len(self), len(self), DROPPED + 1), "the number of features")
        require(within(self._counters.used, 0, 2**62), "a count of features")
        require(
            np.array_equal(np.sort(spellings[spellings >= 0]), np.arange(len(ends))), "a spelling's place"
        )
        is_text = np.isin(sources % encoding.KINDS, (encoding.WORDS, encoding.CHARS))
        require(np.all(spellings >= -SPELLED_AFTER * is_text), "a word's count of samples")
        require(within(np.diff(ends, prepend=0), 1, self._names.size), "a feature's name")
        require(self._names.size == (ends[-1] if len(ends) else 0), "the length of the names")
        known = within(sources, 0, len(self.input_by_source) - 1) and np.all(
            self.input_by_source[sources] >= 0
        )
        require(known, "a feature's input")

    def _budget_left(self) -> int:
        return self._budget - len(self) * self._feature_cost - self._names.size

    def _lexicon(self) -> Lexicon:
        sizes = np.array(
            [
                len(self),
                self._name_ends.size,
                self._names.size,
                self._budget_left(),
                self._feature_cost,
                0,
                0,
                0,
            ],
            np.int64,
        )
        return Lexicon(
            self._keys.data, self._sources.data, self._spellings.data, self._spellings.marks, self._name_ends.data,
            self._names.data, self._last_used.data, self._last_used.marks, self._index, _SALT, sizes,
        )  # fmt: skip

    def _reserve(self, features: int, name_bytes: int) -> None:
        self._keys.reserve(features)
        for buffer in (self._sources, self._spellings, self._name_ends, self._last_used):
            buffer.reserve(len(self._keys.data))
        self._names.reserve(name_bytes)
        self.refresh_index(features)

    def _take_sizes(self, lexicon: Lexicon) -> None:
        features = int(lexicon.sizes[encoding.FEATURES])
        self._keys.size = self._sources.size = self._spellings.size = self._last_used.size = features
        self._indexed = features
        self._name_ends.size, self._names.size = lexicon.sizes[[encoding.NAMES, encoding.NAME_BYTES]].tolist()
        self._counters.data[FULL] |= lexicon.sizes[encoding.PASSED_OVER]


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 7).bit_length()
