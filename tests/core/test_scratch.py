"""Working arrays are in no budget, so large ones must not outlive their use."""

import tracemalloc

import numpy as np

from tricklefit.batch import Batch
from tricklefit.core.model import Model
from tricklefit.schema import ModelSpec


def test_a_long_text_leaves_no_scratch_behind():
    text = np.random.default_rng(0).choice(np.frombuffer(b"abcdefghijklmnopqrstuvwxyz ", np.uint8), 20_000)
    batch = Batch(np.empty((1, 0)), np.array([[text.size]], np.int32), text, np.ones(1))
    spec = ModelSpec(name="m", rule="logistic", features={"body": "text"})
    Model(spec).learn(batch)  # Loads the kernels.

    model = Model(spec)
    tracemalloc.start()
    try:
        model.learn(batch)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    # The state's arrays have room to grow, and the vocabulary has an index.
    assert kept < 5 * model.state.nbytes
