import pytest

from bayesreg import datasets

SHAPES = {
    "load_airquality": (116, 3),
    "load_cars": (50, 2),
    "load_columbus": (49, 6),
    "load_demonsnacks": (39, 10),
    "load_doses": (10, 3),
    "load_eight_schools": (8, 3),
    "load_engel": (235, 2),
    "load_epilepsy": (236, 6),
    "load_grunfeld": (20, 6),
    "load_lung": (227, 5),
    "load_mcycle": (133, 2),
    "load_wine_ratings": (72, 4),
    "load_nile": (100, 1),
    "load_npk": (24, 5),
    "load_penicillin": (144, 3),
    "load_reading_skills": (44, 3),
    "load_sleepstudy": (180, 3),
    "load_swiss": (47, 5),
}


@pytest.mark.parametrize("name", datasets.__all__)
def test_loader_returns_complete_independent_table(name):
    load = getattr(datasets, name)
    table = load()
    assert table.shape == SHAPES[name]
    assert table.notna().all(axis=None)
    table.iloc[0, -1] = -1
    assert load().iloc[0, -1] != -1


def test_loader_means_match_published_values():
    assert datasets.load_cars().mean().tolist() == pytest.approx([15.4, 42.98])
    assert datasets.load_nile().flow.mean() == pytest.approx(919.35)
