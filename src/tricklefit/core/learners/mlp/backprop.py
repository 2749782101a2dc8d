"""The kernels of a network with two layers of rectified units: scoring, and training by Adam.

All weights are rows of one matrix, each WIDTH long: those from the coded numbers, from the first layer, to the
outputs, and from the known categories. The last unit of each layer is always 1, which gives the next its biases.
"""

import math
from typing import NamedTuple

import numpy as np

from tricklefit.core.features.binning import Categories, place_of
from tricklefit.core.features.encoding import Encoded, entries_of
from tricklefit.core.jit.compiled import (
    Counts,
    InputMatrix,
    InputVector,
    Kernel,
    Matrix,
    SingleMatrix,
    Singles,
    Vector,
    inline,
    unsigned_range,
)
from tricklefit.core.jit.layers import WIDTH, add_combination, dot_of_units
from tricklefit.core.odds import sigmoid
from tricklefit.core.tasks import BINARY, MULTICLASS

BATCH = 64
SQUARES_KEPT = 0.995
# A number's coding: its median and inverse spread, the standard score beyond which the network does not
# extrapolate, and then the start, inverse length and usual value of each ramp.
CENTRE, INVERSE_SPREAD, FARTHEST, RAMPS = range(4)
FIRST_RAMP_INPUT = 2

_ZERO, _ONE = np.float32(0.0), np.float32(1.0)
_MOMENTUM, _SQUARES_KEPT = np.float32(0.9), np.float32(SQUARES_KEPT)
# Keeps the momentum of an idle weight from the tiny numbers that processors are slow with.
_NEARLY_ZERO = np.float32(1e-25)
_LARGEST_ERROR, _LARGEST_WEIGHT = 10.0, np.float32(100.0)


class Net(NamedTuple):
    weights: SingleMatrix
    coding: Matrix
    categories: Categories
    base: Vector
    """For each output, what is added to its score."""


class Layers(NamedTuple):
    """A row for each sample of a batch."""

    inputs: SingleMatrix
    first: SingleMatrix
    second: SingleMatrix
    outputs: SingleMatrix


class Training(NamedTuple):
    average: SingleMatrix
    squares: SingleMatrix
    momentum: SingleMatrix
    gradient: SingleMatrix
    transposed: SingleMatrix
    """(WIDTH, WIDTH)"""
    first_errors: SingleMatrix
    second_errors: SingleMatrix


@inline
def _code(coding: Matrix, raw: InputVector, inputs: Singles) -> None:
    """Each number as a damped standard score, a flag if it is missing, and a ramp between each two quantiles.

    The ramps (Gorishniy, Rubachev and Babenko 2022) let one layer bend at many places. A usual value gives zeros.
    """
    ramps = (coding.shape[1] - RAMPS) // 3
    for column in range(len(coding)):
        own, coded, value = coding[column], inputs[column * (FIRST_RAMP_INPUT + ramps) :], raw[column]
        present = 1.0 * (value == value)
        standard = (0.5 * value - 0.5 * own[CENTRE]) * own[INVERSE_SPREAD] * 2 if present else 0.0
        standard = min(max(standard, -own[FARTHEST]), own[FARTHEST])
        coded[0], coded[1] = standard / math.sqrt(1 + abs(standard) / 2), 1 - present
        starts, inverses, usual = own[RAMPS:], own[RAMPS + ramps :], own[RAMPS + 2 * ramps :]
        heights = coded[FIRST_RAMP_INPUT:]
        for ramp in unsigned_range(0, ramps):
            height = (standard - starts[ramp]) * inverses[ramp]
            heights[ramp] = present * (min(max(height, 0.0), 1.0) - usual[ramp])
    inputs[-1] = 1.0


@inline
def _clear(values: Singles) -> None:
    for place in range(len(values)):
        values[place] = 0.0


@inline
def _rectify(units: Singles) -> None:
    for unit in range(WIDTH):
        units[unit] = max(units[unit], _ZERO)
    units[WIDTH - 1] = 1.0


@inline
def _add(units: Singles, more: Singles) -> None:
    for unit in range(WIDTH):
        units[unit] += more[unit]


@Kernel
def forward(net: Net, raw: InputMatrix, sparse: Encoded, rows: Counts, layers: Layers) -> None:
    """A layer at a time, so that its weights stay in the processor's cache."""
    inputs, outputs = layers.inputs.shape[1], layers.outputs.shape[1]
    for place in range(len(rows)):
        first = layers.first[place]
        _code(net.coding, raw[rows[place]], layers.inputs[place])
        _clear(first)
        add_combination(first, layers.inputs[place], net.weights)
        for entry in entries_of(sparse, rows[place]):
            known = place_of(net.categories, sparse.ids[entry])
            if known >= 0:
                _add(first, net.weights[inputs + WIDTH + outputs + known])
        _rectify(first)
    for place in range(len(rows)):
        second = layers.second[place]
        _clear(second)
        add_combination(second, layers.first[place], net.weights[inputs:])
        _rectify(second)
        for output in range(outputs):
            layers.outputs[place, output] = dot_of_units(second, net.weights[inputs + WIDTH + output])


@inline
def _to_errors(
    outputs: Singles, base: Vector, truths: InputMatrix, row: int, task: int, weight: float
) -> None:
    """Turns a row's outputs into the gradient of its loss."""
    if task == MULTICLASS:
        highest, total = -math.inf, 0.0
        for output in range(len(outputs)):
            highest = max(highest, outputs[output] + base[output])
        for output in range(len(outputs)):
            outputs[output] = math.exp(max(outputs[output] + base[output] - highest, -30.0))
            total += outputs[output]
        for output in range(len(outputs)):
            outputs[output] = weight * (outputs[output] / total - truths[output, row])
    else:
        fitted = sigmoid(max(outputs[0] + base[0], -30.0)) if task == BINARY else outputs[0]
        outputs[0] = weight * min(max(fitted - truths[0, row], -_LARGEST_ERROR), _LARGEST_ERROR)


@inline
def _pass_back(errors: Singles, above: Singles, weights: SingleMatrix, units: Singles) -> None:
    _clear(errors)
    add_combination(errors, above, weights)
    for unit in range(WIDTH):
        errors[unit] = errors[unit] if units[unit] > 0 else _ZERO
    errors[WIDTH - 1] = 0.0


@inline
def _add_gradient(gradient: SingleMatrix, left: SingleMatrix, right: SingleMatrix) -> None:
    for column in range(left.shape[1]):
        add_combination(gradient[column], left[:, column], right)


@Kernel
def backward(
    net: Net,
    sparse: Encoded,
    rows: Counts,
    layers: Layers,
    training: Training,
    truths: InputMatrix,
    weights: InputVector,
    task: int,
    rate: float,
    decay: float,
    averaging: float,
    unbiasing: float,
) -> None:
    """After `forward`: one step of Adam with decoupled weight decay (Loshchilov and Hutter 2019)."""
    inputs, outputs, count = layers.inputs.shape[1], layers.outputs.shape[1], len(rows)
    gradient, to_outputs = training.gradient, net.weights[inputs + WIDTH :]
    for unit in range(WIDTH):
        for other in range(WIDTH):
            training.transposed[other, unit] = net.weights[inputs + unit, other]
    for place in range(count):
        first, second = training.first_errors[place], training.second_errors[place]
        _to_errors(layers.outputs[place], net.base, truths, rows[place], task, weights[rows[place]] / count)
        _pass_back(second, layers.outputs[place], to_outputs, layers.second[place])
        _pass_back(first, second, training.transposed, layers.first[place])
        for entry in entries_of(sparse, rows[place]):
            known = place_of(net.categories, sparse.ids[entry])
            if known >= 0:
                _add(gradient[inputs + WIDTH + outputs + known], first)
    _add_gradient(gradient, layers.inputs[:count], training.first_errors)
    _add_gradient(gradient[inputs:], layers.first[:count], training.second_errors)
    _add_gradient(gradient[inputs + WIDTH :], layers.outputs[:count], layers.second)

    step, kept, pull = np.float32(rate), np.float32(1 - rate * decay), np.float32(averaging)
    unbias, floor = np.float32(unbiasing), np.float32(1e-14)
    for row in range(len(gradient)):
        own, slopes, average = net.weights[row], gradient[row], training.average[row]
        momentum, squares = training.momentum[row], training.squares[row]
        for unit in range(WIDTH):
            slope = slopes[unit] + _NEARLY_ZERO
            moving = _MOMENTUM * momentum[unit] + (_ONE - _MOMENTUM) * slope
            square = _SQUARES_KEPT * squares[unit] + (_ONE - _SQUARES_KEPT) * (slope * slope + floor)
            weight = kept * own[unit] - step * moving / np.sqrt(unbias * square + floor)
            weight = min(max(weight, -_LARGEST_WEIGHT), _LARGEST_WEIGHT)
            momentum[unit], squares[unit], own[unit], slopes[unit] = moving, square, weight, _ZERO
            average[unit] += pull * (weight - average[unit])
