from itertools import product

import pytest

from angioflow.promotion.request import PromotionSettings
from angioflow.promotion.rule import gating_scores, judge
from angioflow.records.scores import MeanScore


def table(model, value, *, binary=False, **exceptions):
    """`exceptions` are named like vein_venous_cldice."""
    cells = product(
        ("vessel", "artery", "vein"), ("all", "arterial", "venous"), ("dice", "cldice", "mdc")
    )
    return [
        MeanScore(
            model=model,
            setting="binary" if structure == "vessel" else "artery_vein",
            structure=structure,
            scans=scans,
            metric=metric,
            value=exceptions.get(f"{structure}_{scans}_{metric}", value),
            sd=None,
            low=None,
            high=None,
            cases=1,
            patients=1,
            caveat="coarser_prediction" if binary and structure != "vessel" else None,
        )
        for structure, scans, metric in cells
    ]


def verdict(new, old, **settings):
    scores = gating_scores(new + old)
    return judge(scores, "new", "old" if old else None, PromotionSettings(**settings))


@pytest.mark.parametrize(
    ("new", "passes"),
    [
        (table("new", 0.71), True),
        (table("new", 0.70), False),
        (table("new", 0.8, vein_arterial_cldice=0.69), True),
        (table("new", 0.8, vein_arterial_cldice=0.67), False),
        (table("new", 0.69, artery_all_mdc=1, vein_all_mdc=1), False),
        (table("new", 0.9, binary=True), False),
    ],
)
def test_a_candidate_must_be_better_overall_and_nowhere_much_worse(new, passes):
    assert verdict(new, table("old", 0.7))[0] == passes


def test_the_reason_names_the_class_and_the_phase():
    _, reasons = verdict(table("new", 0.8, vein_venous_dice=0.5), table("old", 0.7))
    assert "The vein's dice on venous scans falls from 0.700 to 0.500" in reasons[1]


def test_a_binary_rival_is_met_on_all_vessels():
    rival = table("old", 0.7, binary=True)
    assert verdict(
        table(
            "new",
            0.5,
            **{
                f"vessel_{s}_{m}": 0.8
                for s in ("all", "arterial", "venous")
                for m in ("dice", "cldice")
            },
        ),
        rival,
    )[0]


@pytest.mark.parametrize(
    ("new", "settings", "passes"),
    [
        (table("new", 0.03), {}, False),
        (table("new", 0.5), {}, True),
        (table("new", 0.8, vein_venous_dice=0.3), {}, False),
        (table("new", 0.8, artery_arterial_dice=0.3), {}, False),
        (table("new", 0.6, vein_arterial_dice=0.1, vein_all_dice=0.3), {}, True),
        ([s for s in table("new", 0.39) if (s.structure, s.scans) == ("vessel", "all")], {}, False),
        (table("new", 0.03), {"min_dice": 0}, True),
        (table("new", 0.0), {"min_dice": 0}, False),
        (table("new", 0.5), {"min_dice": 0.6}, False),
    ],
)
def test_a_first_model_needs_each_class_in_its_own_phase(new, settings, passes):
    assert verdict(new, [], **settings)[0] == passes


def test_beating_a_poor_model_is_not_enough():
    assert not verdict(table("new", 0.2), table("old", 0.1))[0]


@pytest.mark.parametrize(("vein_dice", "passes"), [(0.0, False), (0.25, True)])
def test_veins_must_be_found_where_all_test_scans_are_arterial(vein_dice, passes):
    scores = table("new", 0.6, vein_all_dice=vein_dice, vein_arterial_dice=vein_dice)
    passed, reasons = verdict([score for score in scores if score.scans != "venous"], [])
    assert (passed, "no test scan shows it at its peak" in reasons[0]) == (passes, not passes)
