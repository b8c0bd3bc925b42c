"""Design glasses on a photo, by the method of GlassesGAN."""

from typing import TYPE_CHECKING

from eyebase.lazy import lazy_names

_HOMES = {
    "Design": ".design",
    "EyeforgeError": "eyebase.errors",
    "Fitting": ".tryon",
    "Prescription": ".optics",
    "Result": ".tryon",
    "Subspace": ".subspace",
    "TryOn": ".tryon",
    "fit_subspace": ".discovery",
    "from_link": ".links",
    "to_link": ".links",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from eyebase.errors import EyeforgeError as EyeforgeError
    from glasses.design import Design as Design
    from glasses.discovery import fit_subspace as fit_subspace
    from glasses.links import from_link as from_link
    from glasses.links import to_link as to_link
    from glasses.optics import Prescription as Prescription
    from glasses.subspace import Subspace as Subspace
    from glasses.tryon import Fitting as Fitting
    from glasses.tryon import Result as Result
    from glasses.tryon import TryOn as TryOn
else:
    __getattr__ = lazy_names(__name__, _HOMES)
