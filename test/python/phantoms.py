"""Simulated objects for the MRI tests, and the error of a reconstruction."""

import numpy as np

import pca_problem


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def phantom(shape, coils=4):
    positions = pca_problem.positions(shape)
    return pca_problem.phantom(positions, 1)[0], pca_problem.coil_maps(positions, coils)
