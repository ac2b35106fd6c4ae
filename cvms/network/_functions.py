"""The exponential and its relatives on vectors, accurate to a few roundings."""

import math

import numpy as np
from llvmlite import ir

from cvms.network._simd import Value, maximum, minimum

# exp(-40) vanishes beside 1 in either precision, yet its square is no slow subnormal.
_LARGEST_EXPONENT = 40.0
_LOG_2 = math.log(2)


def exp(x: Value) -> Value:
    power, excess = _split_exp(x, 1)
    return power * excess + power


def tanh(x: Value) -> Value:
    power, excess = _split_exp(x, 2)
    expm1 = power * excess + (power - 1)
    return expm1 / (expm1 + 2)


def log(x: Value) -> Value:
    """Return the logarithm of positive numbers."""
    digits = _format(x).nmant
    exponent = (_bits(x) - _bits(x.like(math.sqrt(0.5)))) >> digits
    mantissa = x.emit("bitcast", _bits(x) - (exponent << digits), x.raw.type)
    # log(m) = 2 artanh(s), and each term of that series gains five bits.
    s = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(s * s, [2 / (2 * k + 1) for k in range(digits // 5 + 1)])
    return s * series + exponent.to_real(x.raw.type.element) * _LOG_2


def _split_exp(x: Value, rate: int) -> tuple[Value, Value]:
    """Write exp(rate * x) as power * (1 + excess), with a whole power of two."""
    digits, bias = _format(x).nmant, _format(x).maxexp - 1
    limit = _LARGEST_EXPONENT / rate
    x = minimum(maximum(x, -limit), limit)
    # Adding this rounds to a whole number and leaves it, biased, in the lowest bits.
    rounder = 1.5 * 2**digits + bias
    rounded = x * (rate / _LOG_2) + rounder
    power = x.emit("bitcast", _bits(rounded) << digits, x.raw.type)
    rest = (rounded - rounder) * (-_LOG_2 / rate) + x
    taylor = [rate**k / math.factorial(k) for k in range(1, digits // 4 + 2)]
    return power, rest * _polynomial(rest, taylor)


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _format(x: Value) -> np.finfo:
    is_single = isinstance(x.raw.type.element, ir.FloatType)
    return np.finfo("float32" if is_single else "float64")


def _bits(x: Value) -> Value:
    return x.emit("bitcast", x, ir.VectorType(ir.IntType(_format(x).bits), x.lanes))
