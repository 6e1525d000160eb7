import numpy as np
import pytest

from ialg.algebra.topics.clusters import Clusters
from tests.algebra.topics import oracle as planted
from tests.algebra.topics.oracle import run


def test_components_are_the_singular_vectors_turned_toward_the_identity_queries():
    points = np.random.default_rng(0).normal(size=(2, 50, 8)) * np.arange(1, 9)
    clusters, flat = Clusters.of(points), points.reshape(100, 8)
    _, sizes, vectors = np.linalg.svd(flat - flat.mean(0))
    assert abs(clusters.directions[:6] @ vectors[:6].T) == pytest.approx(np.eye(6), abs=1e-8)
    assert clusters.variance[:6] == pytest.approx(sizes[:6] ** 2 / (sizes**2).sum())
    identity, rest = clusters.coordinates(points).mean(1)
    assert identity - rest == pytest.approx(clusters.distances) and (identity > 0).all()


def test_the_layer_that_parts_identity_queries_is_found_though_it_is_not_the_last(oracle):
    result = run("identity-pca", oracle, n=40)
    assert (result.layer, result.separation.value, result.separation.n) == (0, 1, 80)
    assert result.distance == pytest.approx(planted.DISTANCE, abs=1e-2)
    assert result.separations[1, 0] < 0.9


def test_steering_needs_the_whole_distance_in_the_layer_of_the_flag(oracle):
    result = run("steering", oracle, n=24, facts=10, scales=[0.5, 1, 2])
    for steered in result.directions.values():
        assert (steered.layer, steered.scale) == (0, 1)
        assert [rates["operand"].value for rates in steered.by_scale] == [0, 1, 1]
        assert steered.rates["false_a"].value == steered.rates["false_b"].value == 1
        assert steered.random["operand"].value < 0.5
    assert result.in_last_layer.layer == 1 and result.in_last_layer.rates["operand"].value < 0.5
    assert result.unsteered["operand"].value == 0
