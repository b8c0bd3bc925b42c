"""A parsed request of the Try on tab, and the operations on it. They block, so routes run them in a thread pool."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from eyebase.images.image_files import Pixels, encode_image
from eyeforge.gpu_lease import share_gpu_lease
from eyeforge.sessions import PhotoSession
from eyeforge.tryon_service import MAX_PREVIEW_PX, TryOnService, clamp_preview_size, encode_jpeg
from eyeforge.ui.tryon.schemas import RenderBody
from glasses.design.design import Design
from glasses.design.links import to_link
from glasses.design.quantities import PupillaryDistance
from glasses.frame.export import export_frame
from glasses.imaging.contact_sheet import create_comparison_sheet

if TYPE_CHECKING:
    from glasses import Fitting, TryOn

_DOWNLOAD_WIDTH_PX = 2400


@dataclass(frozen=True)
class RenderRequest:
    body: RenderBody
    service: TryOnService
    design: Design
    session: PhotoSession | None
    pd_mm: PupillaryDistance | None

    def with_pin(self, service: TryOnService, design: Design) -> "RenderRequest":
        """Return this request for a pinned design. Only the render engine takes the prescription and `pd_mm`."""
        if service.subspace.engine == "render":
            return replace(self, service=service, design=replace(design, prescription=self.design.prescription))
        return replace(self, service=service, design=design, pd_mm=None)

    @share_gpu_lease()
    def render_preview(self) -> tuple[bytes, dict[str, int]]:
        """Return a JPEG of the photo's changed region and its offset in pixels, or without a photo a product shot."""
        if not self.session:
            return encode_jpeg(self._render_product_shot(clamp_preview_size(self.body.side))), {}
        patch = self.session.get_fitting(self.service.models, self.pd_mm).render(self.design).patch
        return encode_jpeg(patch.pixels), {"left": patch.left, "top": patch.top}

    def render_download(self, pins: list["RenderRequest"]) -> bytes:
        """Return a JPEG of the comparison sheet of `pins` or, if there are none, of the design at full size."""
        if pins:
            image = create_comparison_sheet([pin._render_tile() for pin in pins])
        elif self.session:
            design = None if self.body.before else self.design
            image = self.session.render_full_size(self.service.models, self.pd_mm, design)
        else:
            image = self._render_product_shot(_DOWNLOAD_WIDTH_PX)
        return encode_image(image, ".jpg")

    def create_report(self) -> dict[str, Any]:
        if self.session:
            report = self._get_size_reference().report(self.design)
        else:
            report = self.service.models.report(self.design, self.pd_mm)
        fit = report.fit and {"verdict": report.fit.category, "estimated": report.fit.is_estimate}
        return {"marking": str(report.sizes), "sizeSource": report.size_source, "fit": fit, "lines": report.lines()}

    def resize_design(self) -> dict[str, Any]:
        return self.service.models.with_sizes(self._resolve_frame(), str(self.body.sizes)).to_json()

    def serialize_design(self) -> dict[str, Any]:
        design = self._resolve_frame()
        return {"design": design.to_json(), "link": to_link(design)}

    def export_design(self) -> bytes:
        design = self._get_size_reference().resolve(self.design)
        return export_frame(self.service.models.compute_shape(design), design, str(self.body.suffix))

    def _get_size_reference(self) -> "Fitting | TryOn":
        """Return the fitting of the visitor's face, or the models, which assume an average face."""
        models = self.service.models
        # An engine without metric latents has no sizes, and fitting it would cost a GPU call.
        if self.session and models.engine.capabilities.has_metric_latents:
            return self.session.get_fitting(models, self.pd_mm)
        return models

    def _resolve_frame(self) -> Design:
        """Return the design with its shape in millimetres and without the prescription, which is private."""
        return replace(self._get_size_reference().resolve(self.design), prescription=None)

    def _render_product_shot(self, width_px: int) -> Pixels:
        return self.service.models.product_shot(self.design, width_px, self.body.yaw, self.body.pitch)

    def _render_tile(self) -> Pixels:
        if self.session:
            return self.session.get_fitting(self.service.models, self.pd_mm).render(self.design).image
        return self._render_product_shot(MAX_PREVIEW_PX)
