"""The entry point for `python app.py` and for Hugging Face Spaces."""

from eyeforge.hosting import HostingConfig
from eyeforge.ui.server import serve

if __name__ == "__main__":
    serve(HostingConfig.from_options())
