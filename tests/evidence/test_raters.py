"""Several raters' agreement, and a judge as one more of them."""

from itertools import combinations

import krippendorff
import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from evenhand.evidence.ceiling import _plain_standings, standings
from evenhand.evidence.raters import RaterLabels, barely_agree, rater_kappas, raters_alpha, standing_out


def labels_of(table, nominal=True):
    cases, raters = np.nonzero(np.isfinite(table))
    return RaterLabels(cases=cases, raters=raters, values=table[cases, raters], case_count=len(table), nominal=nominal)


@pytest.fixture
def gappy():
    rng = np.random.default_rng(0)
    table = np.clip(rng.integers(0, 5, (120, 1)) + rng.integers(-1, 2, (120, 5)), 0, 4) / 4
    return np.where(rng.random(table.shape) < 0.4, np.nan, table)


@pytest.mark.parametrize(("nominal", "level", "weights"), [(True, "nominal", None), (False, "interval", "quadratic")])
def test_alpha_and_kappa_are_those_of_other_libraries(gappy, nominal, level, weights):
    labels = labels_of(gappy, nominal)
    alpha = raters_alpha(labels, np.arange(len(gappy)))
    assert alpha.estimate == pytest.approx(krippendorff.alpha(gappy.T, level_of_measurement=level))
    kappas = rater_kappas(labels, range(5))
    for first, second in combinations(range(5), 2):
        two = gappy[:, [first, second]]
        both = (4 * two[np.isfinite(two).all(axis=1)]).astype(int)
        expected = cohen_kappa_score(*both.T, labels=range(5), weights=weights)
        assert kappas[first, second] == pytest.approx(expected) == kappas[second, first]


def test_the_judge_meets_the_same_others_as_each_rater(gappy):
    labels, verdicts = labels_of(gappy), np.linspace(0, 1, len(gappy))
    own, in_their_place = labels.with_others, labels.in_place_of_each(verdicts)
    for place, (case, rater) in enumerate(zip(labels.cases, labels.raters, strict=True)):
        others = np.delete(gappy[case], rater)
        others = others[np.isfinite(others)]
        expected = [
            1 - np.abs(others - x).mean() if len(others) else np.nan for x in (gappy[case, rater], verdicts[case])
        ]
        assert [own[place], in_their_place[place]] == pytest.approx(expected, nan_ok=True)


def standing(error, cases=1000, people=0.1, good=0.5, unscored=0.0, units=None, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(cases) < good
    labels = labels_of(1.0 * (truth[:, None] ^ (rng.random((cases, 3)) < people)))
    verdicts = np.ones(cases) if error is None else 1.0 * (truth ^ (rng.random(cases) < error))
    verdicts[rng.random(cases) < unscored] = np.nan
    asked = {"judge": np.ones(cases, dtype=bool)}
    return standings(labels, {"judge": verdicts}, asked, np.arange(cases) % (units or cases))["judge"]


def test_a_persons_error_rate_is_not_called_worse_and_twice_that_is():
    assert [standing(0.1, seed=seed).finding for seed in range(10)].count("as good") >= 9
    assert {standing(0.2, seed=seed).finding for seed in range(10)} == {"worse"}


@pytest.mark.parametrize(
    ("world", "doubt"),
    [
        ({"error": 0.1, "cases": 30}, "few cases"),
        ({"error": 0.0, "units": 3}, "few cases"),
        ({"error": 0.0, "unscored": 0.3}, "unscored"),
        ({"error": 0.0, "people": 0.3}, "poor agreement"),
        ({"error": None, "people": 0.03, "good": 0.97, "cases": 5000}, "constant guess"),
    ],
    ids=["few cases", "few units", "failures", "people barely agree", "passes everything"],
)
def test_as_good_takes_proof(world, doubt):
    found = standing(**world)
    assert (found.finding, found.doubt) == ("unknown", doubt)


def test_a_few_shared_cases_do_not_show_that_people_barely_agree():
    def verdict(cases):
        table = np.tile([[0.0, 0], [1, 1], [0, 1], [1, 0]], (cases // 4, 1))
        return barely_agree(raters_alpha(labels_of(table), np.arange(cases)))

    assert (verdict(4), verdict(100)) == (False, True)


def test_as_good_does_not_rest_on_a_rater_who_is_not_proved_to_stand_out():
    """The third rater is wrong on 22 cases, the judge on 16, and each of the others on 7."""
    truth = np.arange(200) % 2
    wrong = np.zeros((200, 4), dtype=int)
    for column, cases in enumerate([range(7), range(7, 14), range(14, 36), range(24, 40)]):
        wrong[cases, column] = 1
    table = 1.0 * (truth[:, None] ^ wrong)
    labels, units = labels_of(table[:, :3]), np.arange(200)
    arguments = labels, {"judge": table[:, 3]}, {"judge": np.ones(200, dtype=bool)}, units
    assert standing_out(labels, units) == [] and _plain_standings(*arguments, None)["judge"].finding == "as good"
    assert standings(*arguments)["judge"].doubt == "careless rater"
