"""A face's measurements, as reported to the user."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from glasses.arrays import FloatArray
from glasses.face.head_fit import Face
from glasses.face.scale import PdSource
from glasses.landmarks import MID_NOSE, NASION

_MAX_ASYMMETRY_MM = 3.0
_SOURCE_DESCRIPTIONS = {
    "given": "as given",
    "card": "measured with the card",
    "iris": "estimated from the size of the irises",
    "average": "the adult average, since the irises cannot be measured",
}


@dataclass(frozen=True)
class FaceMeasurement:
    """Each error is one standard deviation. Right and left are the wearer's."""

    pupils_px: FloatArray  # 2 x 2 (x, y) in the upright photo, the image's left first
    pd_mm: float  # for distant vision
    pd_error_mm: float
    pd_source: PdSource
    right_pd_mm: float  # from the middle of the nose to the right pupil
    left_pd_mm: float
    width_mm: float  # at eye level, in front of the ears
    width_error_mm: float
    yaw_deg: float  # positive: the nose points to the image's right
    pitch_deg: float  # positive: looking up
    roll_deg: float  # positive: clockwise

    @classmethod
    def from_face(cls, face: Face) -> "FaceMeasurement":
        right_pd_mm = face.monocular_pd.right_mm
        if face.pd.source != "given":
            nose_x_mm = face.landmarks_mm[[NASION, MID_NOSE], 0].mean()
            # In a turned view, the nose's x is confounded with its depth.
            frontal_weight = face.camera.rotation[2, 2] ** 12
            right_pd_mm += float(np.clip(nose_x_mm * frontal_weight, -_MAX_ASYMMETRY_MM, _MAX_ASYMMETRY_MM))
        # The wearer's right eye is on the image's left unless the face is upside down.
        pupils_px = face.pupils_px[np.argsort(face.pupils_px[:, 0])]
        return cls(
            pupils_px=pupils_px,
            pd_mm=face.pd_mm,
            pd_error_mm=face.pd.error_mm,
            pd_source=face.pd.source,
            right_pd_mm=right_pd_mm,
            left_pd_mm=face.pd_mm - right_pd_mm,
            width_mm=face.width_mm,
            width_error_mm=face.width_error_mm,
            yaw_deg=face.camera.yaw_degrees,
            pitch_deg=-face.camera.pitch_degrees,
            roll_deg=face.camera.roll_degrees,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, rounded to two decimals."""
        return {
            name: value if isinstance(value, str) else np.round(value, 2).tolist()
            for name, value in asdict(self).items()
        }

    def describe_pd(self) -> str:
        return f"{self.pd_mm:.1f} ± {self.pd_error_mm:.1f} mm, {_SOURCE_DESCRIPTIONS[self.pd_source]}."

    def __str__(self) -> str:
        return (
            f"Pupillary distance: {self.describe_pd()}\n"
            f"Right eye {self.right_pd_mm:.1f} mm, left eye {self.left_pd_mm:.1f} mm.\n"
            f"Face width: {self.width_mm:.0f} ± {self.width_error_mm:.0f} mm.\n"
            f"Pose: yaw {self.yaw_deg:z.0f}°, pitch {self.pitch_deg:z.0f}°, roll {self.roll_deg:z.0f}°."
        )
