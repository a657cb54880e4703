import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from uelm.uncertainty.measures import Ranking

PEERS = {"auc": roc_auc_score, "average_precision": average_precision_score}


def draw(rng, n):
    is_positive = rng.random(n) < 0.2
    return (is_positive + rng.normal(size=n)).round(1), is_positive, rng.uniform(0.2, 2, n)


@pytest.mark.parametrize("name", PEERS)
def test_a_ranking_with_ties_and_weights_agrees_with_scikit_learn(name):
    scores, is_positive, weights = draw(np.random.default_rng(0), 500)
    expected = PEERS[name](is_positive, scores, sample_weight=weights)
    assert getattr(Ranking(scores, is_positive, weights), name).value == pytest.approx(expected)


@pytest.mark.parametrize("name", PEERS)
def test_its_standard_error_is_the_spread_over_samples(name):
    rng = np.random.default_rng(0)
    estimates = [getattr(Ranking(*draw(rng, 800)), name) for _ in range(300)]
    claimed = np.mean([np.linalg.norm(estimate.influence) for estimate in estimates])
    assert claimed == pytest.approx(np.std([estimate.value for estimate in estimates]), rel=0.12)
