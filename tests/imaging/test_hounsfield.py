import pytest

from angioflow.imaging.hounsfield import require_hounsfield
from angioflow.records.errors import BadInputError
from tests.phantoms import TINY, simulate


@pytest.mark.parametrize("cone", [False, True])
def test_a_ct_whose_slope_was_applied_twice_is_not_in_hu(cone):
    hu = simulate(**TINY, cone=cone).frame(2).voxels
    require_hounsfield(hu, "scan")
    for slope in (1.5, 2):
        with pytest.raises(BadInputError, match="not CT in Hounsfield"):
            require_hounsfield(hu * slope, "scan")
