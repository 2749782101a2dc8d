"""Categories, crosses and text as sparse features. One kernel serves learning and predicting."""

import math
from typing import NamedTuple

import numpy as np

from tricklefit.core.jit.compiled import (
    Bytes,
    Counts,
    Hashes,
    IndexMatrix,
    Indices,
    InputBytes,
    InputLengths,
    Kernel,
    Vector,
    inline,
)
from tricklefit.core.jit.simd import fetch_soon
from tricklefit.core.state import mark

# A feature's source is `KINDS * id + kind`, with the id that its input or cross keeps for life.
CATEGORY, WORDS, CHARS, CROSS = range(4)
KINDS = 4
CROSS_SEPARATOR = 0xFF  # never part of UTF-8
LONGEST_WORD_GRAM = 2
SHORTEST_CHAR_GRAM, LONGEST_CHAR_GRAM = 3, 5
GRAMS_PER_BYTE = 4
NAME_BYTES_PER_BYTE = 16
# SPELLED_AFTER is how many samples must have had a piece of text before its spelling is kept; 0 to count none.
FEATURES, NAMES, NAME_BYTES, BUDGET_LEFT, FEATURE_COST, PASSED_OVER, GENERATION, SPELLED_AFTER = range(8)
GENERATIONS_A_DOUBLING = 8

_SPACE = 0x20
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_HIGH_HALF = np.uint64(32)


class Lexicon(NamedTuple):
    """The features seen so far, numbered in the order of their first sample."""

    keys: Hashes
    sources: Indices
    spellings: Indices
    """Each feature's place in `name_ends` or, while it has none, minus the number of samples that have had it."""
    changed_spellings: Bytes
    name_ends: Indices
    names: Bytes
    last_used: Bytes
    """The generation in which a feature was last learned from. Generations pass as the vocabulary grows."""
    changed: Bytes
    """Marks for `last_used`."""
    slots: Indices
    """Open addressing over `keys`: a feature's number plus one, or 0 for a free slot."""
    salt: Hashes
    """Random in each process, so that no input can be made to crowd the index."""
    sizes: Counts


class Encoded(NamedTuple):
    """Row i has the features `ids[starts[i]:starts[i + 1]]`, each at most once."""

    starts: Counts
    ids: Indices
    values: Vector

    @property
    def entries(self) -> int:
        return int(self.starts[-1]) if len(self.starts) else 0

    def owners(self) -> Counts:
        """The row of each entry."""
        return np.repeat(np.arange(max(len(self.starts) - 1, 0)), np.diff(self.starts))


@inline
def entries_of(sparse: Encoded, row: int) -> range:
    start, end = (sparse.starts[row], sparse.starts[row + 1]) if len(sparse.starts) else (0, 0)
    return range(start, end)


class Scratch(NamedTuple):
    text: Bytes
    cell_starts: Counts
    boundaries: Indices
    seen: Hashes
    cell_keys: Hashes
    gram_keys: Hashes


@inline
def _key(source: int, name: InputBytes) -> np.uint64:
    key = (_FNV_START ^ np.uint64(source)) * _FNV_PRIME
    for place in range(len(name)):
        key = (key ^ np.uint64(name[place])) * _FNV_PRIME
    return key


@inline
def _home(key: np.uint64, salt: Hashes, slots: int) -> int:
    return np.int64(((key ^ (key >> _HIGH_HALF)) * salt[0]) >> _HIGH_HALF) & (slots - 1)  # type: ignore[return-value]


@inline
def _slot(lexicon: Lexicon, key: np.uint64) -> int:
    """Where the key is in the index, or where it would go."""
    slot = _home(key, lexicon.salt, len(lexicon.slots))
    while lexicon.slots[slot] and lexicon.keys[lexicon.slots[slot] - 1] != key:
        slot = (slot + 1) & (len(lexicon.slots) - 1)
    return slot


@inline
def _look_ahead(lexicon: Lexicon, keys: Hashes) -> None:
    """Finding a feature misses the cache twice. This way the misses of many features overlap."""
    for place in range(len(keys)):
        fetch_soon(lexicon.slots, _home(keys[place], lexicon.salt, len(lexicon.slots)))
    for place in range(len(keys)):
        fetch_soon(lexicon.keys, lexicon.slots[_home(keys[place], lexicon.salt, len(lexicon.slots))] - 1)


@Kernel
def index_features(lexicon: Lexicon, first: int) -> None:
    for feature in range(first, lexicon.sizes[FEATURES]):
        lexicon.slots[_slot(lexicon, lexicon.keys[feature])] = feature + 1


@inline
def _count_or_spell(lexicon: Lexicon, feature: int, source: int, name: InputBytes) -> None:
    sizes, samples = lexicon.sizes, -lexicon.spellings[feature]
    due = source % KINDS in (CATEGORY, CROSS) or 0 < sizes[SPELLED_AFTER] <= samples + 1
    mark(lexicon.changed_spellings, feature)
    if not (due and len(name) <= sizes[BUDGET_LEFT]):
        lexicon.spellings[feature] = -max(min(samples + 1, max(sizes[SPELLED_AFTER], samples)), 1)
        return
    for place in range(len(name)):
        lexicon.names[sizes[NAME_BYTES] + place] = name[place]
    sizes[NAME_BYTES] += len(name)
    sizes[BUDGET_LEFT] -= len(name)
    lexicon.spellings[feature], lexicon.name_ends[sizes[NAMES]] = sizes[NAMES], sizes[NAME_BYTES]
    sizes[NAMES] += 1


@inline
def _feature(lexicon: Lexicon, key: np.uint64, source: int, name: InputBytes, grow: bool) -> int:
    """The feature's number, or -1 if it is unknown and stays so."""
    slot, sizes = _slot(lexicon, key), lexicon.sizes
    is_new = grow and not lexicon.slots[slot]
    if is_new:
        if sizes[BUDGET_LEFT] < sizes[FEATURE_COST] + len(name):
            sizes[PASSED_OVER] = 1
            return -1
        feature = sizes[FEATURES]
        sizes[FEATURES] += 1
        sizes[BUDGET_LEFT] -= sizes[FEATURE_COST]
        lexicon.keys[feature], lexicon.sources[feature] = key, source
        lexicon.spellings[feature], lexicon.slots[slot] = 0, feature + 1
    found: int = lexicon.slots[slot] - 1
    if is_new or (grow and lexicon.spellings[found] < 0):
        _count_or_spell(lexicon, found, source, name)
    if grow and lexicon.last_used[found] != sizes[GENERATION]:
        lexicon.last_used[found] = sizes[GENERATION]
        mark(lexicon.changed, found)
    return found


@inline
def _emit(out: Encoded, count: int, feature: int) -> int:
    if feature < 0:
        return count
    out.ids[count], out.values[count] = feature, 1.0
    return count + 1


@inline
def _is_new(seen: Hashes, key: np.uint64, salt: Hashes) -> bool:
    slot = _home(key, salt, len(seen))
    while seen[slot] and seen[slot] != key:
        slot = (slot + 1) & (len(seen) - 1)
    is_new: bool = seen[slot] == 0
    seen[slot] = key
    return is_new


@inline
def _grams(
    lexicon: Lexicon, source: int, text: Bytes, scratch: Scratch, out: Encoded, count: int, grow: bool
) -> int:
    """The distinct n-grams of a text that starts and ends with a space, scaled to length 1."""
    words = source % KINDS == WORDS
    boundaries, units = scratch.boundaries, 0
    for place in range(len(text)):
        if text[place] == _SPACE if words else text[place] & 0xC0 != 0x80:
            boundaries[units] = place
            units += 1
    if words:
        units -= 1
    else:
        boundaries[units] = len(text)
    shortest, longest = (1, LONGEST_WORD_GRAM) if words else (SHORTEST_CHAR_GRAM, LONGEST_CHAR_GRAM)

    slots = 8
    while slots < 2 * (longest - shortest + 1) * units:
        slots *= 2
    seen = scratch.seen[:slots]
    for slot in range(slots):
        seen[slot] = 0

    first, distinct = count, 0
    for size in range(shortest, longest + 1):
        keys = scratch.gram_keys[: max(units - size + 1, 0)]
        for unit in range(len(keys)):
            keys[unit] = _key(source, text[boundaries[unit] + words : boundaries[unit + size]])
        _look_ahead(lexicon, keys)
        for unit in range(len(keys)):
            if _is_new(seen, keys[unit], lexicon.salt):
                distinct += 1
                name = text[boundaries[unit] + words : boundaries[unit + size]]
                count = _emit(out, count, _feature(lexicon, keys[unit], source, name, grow))
    for place in range(first, count):
        out.values[place] = 1.0 / math.sqrt(distinct)
    return count


@inline
def _join(parts: Indices, chars: InputBytes, scratch: Scratch) -> int:
    """Write a cross's values to `scratch.text` and return their length, or 0 if one is missing."""
    length = 0
    for part in range(len(parts)):
        if parts[part] >= 0:
            start, end = scratch.cell_starts[parts[part]], scratch.cell_starts[parts[part] + 1]
            if start == end:
                return 0
            for place in range(start, end):
                scratch.text[length + place - start] = chars[place]
            length += end - start + 1
            scratch.text[length - 1] = CROSS_SEPARATOR
    return length - 1


@Kernel
def encode_rows(
    lexicon: Lexicon,
    sources: Indices,
    crosses: IndexMatrix,
    lengths: InputLengths,
    chars: InputBytes,
    scratch: Scratch,
    out: Encoded,
    first_row: int,
    grow: bool,
    row_features: int,
    row_name_bytes: int,
) -> int:
    """`sources` has one for each column, then for each cross. Returns the row that needs more room, if any."""
    cell_starts, sizes, columns = scratch.cell_starts, lexicon.sizes, lengths.shape[1]
    for row in range(first_row, len(lengths)):
        if grow and (
            sizes[FEATURES] + row_features > min(len(lexicon.keys), len(lexicon.slots) // 2)
            or sizes[NAME_BYTES] + row_name_bytes > len(lexicon.names)
        ):
            return row
        count = out.starts[row]
        sizes[GENERATION] = GENERATIONS_A_DOUBLING * math.log2(sizes[FEATURES] + 1)
        cell_starts[0] = cell_starts[columns]
        for column in range(columns):
            cell_starts[column + 1] = cell_starts[column] + lengths[row, column]
            if sources[column] % KINDS == CATEGORY:
                cell = chars[cell_starts[column] : cell_starts[column + 1]]
                scratch.cell_keys[column] = _key(sources[column], cell)
        _look_ahead(lexicon, scratch.cell_keys)
        for column in range(columns):
            cell = chars[cell_starts[column] : cell_starts[column + 1]]
            if len(cell) and sources[column] % KINDS == WORDS:
                text = scratch.text[: len(cell) + 2]
                text[0] = text[-1] = _SPACE
                for place in range(len(cell)):
                    text[place + 1] = cell[place]
                for source in range(sources[column], sources[column] + CHARS - WORDS + 1):
                    count = _grams(lexicon, source, text, scratch, out, count, grow)
            elif len(cell):
                key, source = scratch.cell_keys[column], sources[column]
                count = _emit(out, count, _feature(lexicon, key, source, cell, grow))
        for cross in range(len(crosses)):
            name, source = scratch.text[: _join(crosses[cross], chars, scratch)], sources[columns + cross]
            if len(name):
                count = _emit(out, count, _feature(lexicon, _key(source, name), source, name, grow))
        out.starts[row + 1] = count
    return len(lengths)
