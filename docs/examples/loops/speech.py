"""Decodes frames of 39 features with Gaussian mixtures and a Viterbi pass.

The model is random and the utterance is drawn from it, so the true states are known.
"""

import math

import numpy as np

import cel


@cel.jit
def score(features, means, precisions, biases, out):
    """The log-likelihood of each frame in each state, from its best component."""
    states, components, dimensions = means.shape
    for t in range(len(features)):
        for s in range(states):
            best = -math.inf
            for m in range(components):
                distance = 0.0
                for d in range(dimensions):
                    gap = features[t, d] - means[s, m, d]
                    distance += gap * gap * precisions[s, m, d]
                best = max(best, biases[s, m] - 0.5 * distance)
            out[t, s] = best


@cel.jit
def viterbi(scores, transitions, origins, path):
    """Replaces each score by that of the best path to it, and then follows that path back."""
    frames, states = scores.shape
    for t in range(1, frames):
        for s in range(states):
            best, origin = -math.inf, np.int32(0)
            for r in range(states):
                candidate = scores[t - 1, r] + transitions[r, s]
                if candidate > best:
                    best, origin = candidate, np.int32(r)
            scores[t, s] += best
            origins[t, s] = origin
    last = 0
    for s in range(states):
        if scores[frames - 1, s] > scores[frames - 1, last]:
            last = s
    for t in range(frames - 1, -1, -1):
        path[t] = last
        last = origins[t, last]


def decode(features, means, precisions, biases, transitions, path, steps=(score, viterbi)):
    scores = np.empty((len(features), len(means)), np.float32)
    steps[0](features, means, precisions, biases, scores)
    steps[1](scores, transitions, np.zeros(scores.shape, np.int32), path)


def spoken(frames, states):
    """Each state lasts five frames."""
    return np.random.default_rng(1).integers(states, size=frames // 5 + 1).repeat(5)[:frames]


def generate(frames=6000, states=256, components=16):
    rng = np.random.default_rng(0)
    means = rng.standard_normal((states, components, 39), np.float32)
    precisions = 2 + rng.random(means.shape, np.float32)
    transitions = np.log(np.where(np.eye(states), 0.8, 0.2 / (states - 1))).astype(np.float32)
    source = spoken(frames, states), rng.integers(components, size=frames)
    noise = rng.standard_normal((frames, 39), np.float32) / np.sqrt(precisions[source])
    biases = np.log(precisions).sum(-1) / 2
    return means[source] + noise, means, precisions, biases, transitions, np.zeros(frames, np.int64)


def with_numpy(*arguments):
    def score(features, means, precisions, biases, out):
        # Expanding the square makes it one matrix product.
        weights = np.concatenate([-precisions / 2, means * precisions], -1).reshape(-1, 78)
        constant = biases - (means * means * precisions).sum(-1) / 2
        terms = np.hstack([features**2, features]) @ weights.T
        out[:] = (terms.reshape(-1, *biases.shape) + constant).max(-1)

    def viterbi(scores, transitions, origins, path):
        into, states = transitions.T.copy(), np.arange(len(transitions))
        for t in range(1, len(scores)):
            candidates = scores[t - 1] + into
            origins[t] = candidates.argmax(1)
            scores[t] += candidates[states, origins[t]]
        last = scores[-1].argmax()
        for t in reversed(range(len(scores))):
            path[t], last = last, origins[t, last]

    decode(*arguments, steps=(score, viterbi))


if __name__ == "__main__":
    *model, path = generate(frames=1000)
    decode(*model, path)
    right = np.mean(path == spoken(1000, 256))
    assert right > 0.99
    print(f"{right:.1%} of the frames are decoded correctly.")
    print(score.explain(*model[:4], np.empty((1000, 256), np.float32)))
