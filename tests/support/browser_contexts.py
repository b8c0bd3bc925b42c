"""Browser contexts for tests."""

# Gradio's spinners and its 3D viewer redraw on every frame, even when hidden, which takes much of Chromium's CPU time.
# This delays only a frame that Gradio's code requests from within another frame, so the app's scripts are unaffected.
_THROTTLE_ANIMATIONS_SCRIPT = """addEventListener("DOMContentLoaded", () => {
  const requestFrame = requestAnimationFrame;
  let isInFrame = false;
  window.requestAnimationFrame = (callback) => {
    const runCallback = (time) => {
      isInFrame = true;
      try { callback(time); } finally { isInFrame = false; }
    };
    if (!isInFrame || !new Error().stack.split("\\n")[2].includes("/assets/")) return requestFrame(runCallback);
    setTimeout(() => requestFrame(runCallback), 250);
    return 0;
  };
})"""


def create_context(browser, **options):
    """Return a context without cookies. `options` go to `browser.new_context`."""
    context = browser.new_context(**options)
    context.set_default_timeout(90_000)
    context.add_init_script(_THROTTLE_ANIMATIONS_SCRIPT)
    return context
