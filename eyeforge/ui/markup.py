"""Renders the Jinja templates in assets/. Every value is escaped, so a file name stays text."""

from typing import Any

from jinja2 import Environment, FileSystemLoader

from eyebase.files import ASSETS_DIRECTORY

_ENVIRONMENT = Environment(loader=FileSystemLoader(ASSETS_DIRECTORY), autoescape=True)


def render_template(template_name: str, /, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template_name).render(values)
