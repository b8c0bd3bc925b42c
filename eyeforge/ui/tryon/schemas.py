"""The JSON body that the Try on tab posts with a design. The field names are those of its scripts."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from eyebase.errors import InputError
from eyeforge.ui.http.sub_app import create_number_error
from glasses.design.design import Design

DEFAULT_PREVIEW_PX = 880
DEFAULT_LENS_INDEX = "1.5"
MAX_PIN_COUNT = 6
_NO_DESIGN_MESSAGE = "The request holds no design; reload the page."


class WearerFields(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """Unparsed text: the pupillary distance, each eye's sphere power and the lenses' refractive index."""

    pd: str = ""
    right: str = ""
    left: str = ""
    index: str = DEFAULT_LENS_INDEX


class DesignSnapshot(BaseModel, coerce_numbers_to_str=True):
    """A design, with the job or engine whose subspace its controls refer to."""

    design: Any
    job: str | None = None
    engine: str | None = None

    def parse_design(self) -> Design:
        try:
            return Design.from_json(self.design)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(_NO_DESIGN_MESSAGE) from error


class RenderBody(DesignSnapshot):
    token: str | None = None  # of the photo session
    typed: WearerFields = Field(default_factory=WearerFields)
    serial: FiniteFloat = 0  # increases with each /draw request of a page
    side: FiniteFloat = DEFAULT_PREVIEW_PX  # the product shot's width in pixels, and its angles in degrees
    yaw: FiniteFloat = 28
    pitch: FiniteFloat = 12
    before: bool | None = None  # /download: return the photo without glasses
    pins: Annotated[list[DesignSnapshot], Field(max_length=MAX_PIN_COUNT)] | None = None  # /download: compare these
    sizes: str | None = None  # /resize: such as "52-18-140"
    suffix: str | None = None  # /export: the file format


def parse_render_body(data: bytes) -> RenderBody:
    try:
        return RenderBody.model_validate_json(data)
    except ValidationError as error:
        match error.errors()[0]["loc"]:
            case ("serial" | "side" | "yaw" | "pitch" as name,):
                raise create_number_error(name) from error
            case ("pins", *_):
                raise InputError(f"pins must be a list of up to {MAX_PIN_COUNT} designs; reload the page.") from error
        raise InputError(_NO_DESIGN_MESSAGE) from error
