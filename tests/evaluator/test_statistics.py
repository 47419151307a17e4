import numpy as np
import pytest
from scipy import stats

from angioflow.evaluator.phases import Contrast, groups_of
from angioflow.evaluator.statistics import mean_interval, paired_tests


def paired_p(differences):
    return paired_tests(differences[None])[0][0]


def test_the_interval_is_students():
    values = np.random.default_rng(0).normal(size=7)
    assert mean_interval(values) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert mean_interval(values[:1]) is None


@pytest.mark.parametrize("patients", [2, 5, 11])
def test_the_paired_test_is_scipys_exact_permutation_test(patients):
    differences = np.random.default_rng(patients).normal(0.5, size=patients)
    expected = stats.permutation_test([differences], np.mean, permutation_type="samples").pvalue
    assert paired_p(differences) == pytest.approx(expected)
    assert paired_p(0 * differences) == 1


@pytest.mark.parametrize("patients", [40, 300])
def test_with_many_patients_it_nears_the_t_test(patients):
    differences = np.random.default_rng(1).normal(size=patients)
    differences += 2 / np.sqrt(patients) - differences.mean()
    assert paired_p(differences) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue, rel=0.1)


def test_adjusted_p_values_hold_the_chance_of_any_false_finding_to_the_level():
    rng = np.random.default_rng(0)
    trials = np.array([paired_tests(rng.normal(size=(20, 10))) for _ in range(400)])
    plain, adjusted = (trials.min(axis=2) <= 0.05).mean(axis=0)
    assert plain > 0.5
    assert adjusted == pytest.approx(0.05, abs=0.025)


def test_a_metric_that_repeats_another_costs_no_power():
    differences = np.arange(1.0, 8)
    plain, adjusted = paired_tests(np.stack([differences, -3 * differences]))
    assert plain.tolist() == adjusted.tolist() == [2 / 2**7] * 2


def test_only_scans_before_the_bolus_are_early():
    course = [(41, 44), (130, 45), (420, 110), (300, 280), (150, 380), (100, 98)]
    assert groups_of([Contrast(*hu) for hu in course]) == [
        ["venous"],
        ["arterial"],
        ["arterial", "not_early", "peak_arterial"],
        ["arterial", "not_early"],
        ["venous", "not_early"],
        ["arterial", "not_early"],
    ]
