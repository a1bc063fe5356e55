import numpy as np
import pytest

from medtasks.scoring.baselines import patient_folds


@pytest.mark.parametrize("count", [2, 3, 40])
def test_each_item_is_answered_once_from_other_patients_in_any_order(count):
    patients = (np.arange(100) % count).astype(str)
    folds = list(patient_folds(patients))
    assert (sum(answered for _, answered in folds) == 1).all()
    for (fitted, answered), (_, backwards) in zip(folds, patient_folds(patients[::-1]), strict=True):
        assert fitted.any()
        assert set(patients[fitted]).isdisjoint(patients[answered])
        assert (answered == backwards[::-1]).all()


def test_one_patient_has_no_folds():
    assert not list(patient_folds(["a", "a"]))
