import pytest

from eyebase.errors import InputError
from eyeseg import preset
from eyeseg.settings import LOSSES, parse_overrides


def test_overrides_are_parsed_by_field_type():
    overrides = parse_overrides(["gradient=0.5", "batch=2", "log_tone=False"])
    assert overrides == {"gradient": 0.5, "batch": 2, "log_tone": False}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("speed=1", "no setting 'speed'"),
        ("batch=two", "batch must be of type int.*got 'two'"),
        ("batch=0", "batch must be from 1 to 1024, got 0"),
        ("cycle=nan", "cycle must be from 0 to 1000, got nan"),
    ],
)
def test_invalid_override_is_rejected(assignment, message):
    with pytest.raises(InputError, match=message):
        preset(**parse_overrides([assignment]))


@pytest.mark.parametrize("switches", [["colour"], LOSSES], ids=["unknown", "all losses"])
def test_invalid_switches_are_rejected(switches):
    with pytest.raises(InputError):
        preset(off=switches)
