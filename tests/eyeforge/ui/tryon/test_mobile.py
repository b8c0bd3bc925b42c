"""The Try on tab on a phone's screen."""

import pytest
from playwright.sync_api import expect

from benchmarks.harness import add_photo
from tests.support.tryon_page import open_sections

# The part of the canvas's bitmap that `object-fit` leaves visible, as fractions of its height.
VISIBLE_ROWS = """(canvas) => {
  const { objectFit, objectPosition } = getComputedStyle(canvas);
  const scales = [canvas.clientWidth / canvas.width, canvas.clientHeight / canvas.height];
  const height = canvas.height * Math[objectFit === "cover" ? "max" : "min"](...scales);
  const top = (Math.max(height - canvas.clientHeight, 0) * parseFloat(objectPosition.split(" ")[1])) / 100;
  return [top / height, (top + canvas.clientHeight) / height];
}"""
# The width of a field's placeholder or longest option, less the width that the field has for text.
TEXT_OVERFLOW_PX = """(field) => {
  const [style, context] = [getComputedStyle(field), new OffscreenCanvas(1, 1).getContext("2d")];
  context.font = `${style.fontSize} ${style.fontFamily}`;
  const texts = field.options ? [...field.options].map(({ text }) => text) : [field.placeholder];
  const availableWidth = field.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
  return Math.max(...texts.map((text) => context.measureText(text).width)) - availableWidth + (field.options ? 16 : 0);
}"""


@pytest.mark.parametrize(("width", "height"), [(360, 740), (844, 340)])
def test_glasses_are_not_covered_or_cropped(gradio_tab, fitting, portrait_file, width, height):
    tab = gradio_tab
    tab.set_viewport_size({"width": width, "height": height})
    add_photo(tab, portrait_file)
    frame_mask = (fitting.close_up().render().labels == 1).any(axis=1)
    frame_top, frame_bottom = frame_mask.nonzero()[0][[0, -1]] / len(frame_mask)

    def assert_frame_is_visible(canvas):
        visible_top, visible_bottom = canvas.evaluate(VISIBLE_ROWS)
        assert visible_top < frame_top < frame_bottom < visible_bottom

    tab.locator(".tryon [name=darkness]").scroll_into_view_if_needed()
    expect(tab.locator(".viewport > canvas")).to_be_in_viewport(ratio=0.99)
    assert_frame_is_visible(tab.locator(".viewport > canvas"))
    for value in range(5):
        tab.locator("[data-control=thickness]").fill(f"{value / 10:g}")
        tab.click("[data-action=pin]")
    tab.click("[data-action=compare]")
    expect(tab.locator(".pins figure:visible")).to_have_count(5)
    expect(tab.locator("[data-action=download]")).to_be_in_viewport(ratio=0.99)
    for figure in tab.locator(".pins figure").all():
        assert_frame_is_visible(figure.locator("canvas"))
        canvas_box = figure.locator("canvas").bounding_box()
        for selector in ("figcaption", ".unpin"):
            assert figure.locator(selector).bounding_box()["y"] >= canvas_box["y"] + canvas_box["height"] - 0.5


def test_preview_stays_in_viewport_and_no_field_is_truncated(gradio_tab, portrait_file):
    tab = gradio_tab
    tab.set_viewport_size({"width": 390, "height": 760})
    add_photo(tab, portrait_file)
    slider = tab.locator(".tryon [name=darkness]")
    slider.scroll_into_view_if_needed()
    canvas_box = tab.locator(".tryon canvas").bounding_box()
    assert -1 <= canvas_box["y"] < canvas_box["y"] + canvas_box["height"] < slider.bounding_box()["y"]
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390

    open_sections(tab)
    for width in (320, 360, 390, 844):
        tab.set_viewport_size({"width": width, "height": 700})
        overflows_px = [field.evaluate(TEXT_OVERFLOW_PX) for field in tab.locator(".fields :is(input, select)").all()]
        assert len(overflows_px) == 5 and max(overflows_px) <= 0, width
