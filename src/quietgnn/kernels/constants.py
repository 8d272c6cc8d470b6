"""The numbers that all bodies of a kernel must share."""

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
"""Adam's."""

SPLITMIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
"""The stride and the two multipliers of SplitMix64 (Steele, Lea and Flood, 2014)."""

MURMUR = 0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35
"""A stride, and the multipliers of MurmurHash3's 32-bit finaliser. It vectorises, so it spreads a
row's key over its columns, for dropout and for rounding."""

MASK_BITS = 24

HEADER_BYTES = 4
"""Of a quantized row: its lowest value and its step, each as a bfloat16."""
FRACTION_BITS = 16
"""Of the random number that rounds a value up or down."""
LEAST_STEP, NAN = 0x0D800000, 0x7FC00000
"""The bits of 2^-100, below which a step's inverse would overflow, and of NaN."""


def code_bytes(width: int, bits: int) -> int:
    return -(-width * bits // 8)


def mask_threshold(rate: float) -> int:
    """A value is kept if its `MASK_BITS` random bits come to this or more."""
    return round(rate * 2**MASK_BITS)
