"""One layer's weight update with momentum, in the loop order of the Rodinia benchmark.

That order walks down columns. The compiler interchanges the loops.
"""

import numpy as np

import cel

RATE, MOMENTUM = 0.3, 0.3


@cel.jit
def adjust(errors, inputs, weights, changes):
    for j in range(len(errors)):
        for k in range(len(inputs)):
            change = RATE * errors[j] * inputs[k] + MOMENTUM * changes[k][j]
            weights[k][j] += change
            changes[k][j] = change


def generate(shape=(4096, 1024)):
    rng = np.random.default_rng(0)
    inputs, errors = (rng.random(size, np.float32) for size in shape)
    return errors, inputs, rng.random(shape, np.float32), rng.random(shape, np.float32)


def with_numpy(errors, inputs, weights, changes):
    changes *= MOMENTUM
    changes += np.outer(inputs, RATE * errors)
    weights += changes


if __name__ == "__main__":
    arguments, expected = generate(), generate()
    adjust(*arguments)
    with_numpy(*expected)
    assert np.allclose(arguments[2], expected[2])
    print(adjust.explain(*arguments))
