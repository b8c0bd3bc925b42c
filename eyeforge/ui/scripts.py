"""Joins a tab's ES modules into one inline script. A request for each module would delay an uncached page load.

Each module becomes a function that returns its exports. Only `import { name } from "./path"` and `export` before a
`const`, `function` or `class` are converted; any other form is a syntax error in the browser.
"""

import re
from pathlib import Path

from eyebase.files import ASSETS_DIRECTORY

_DIRECTORY = (ASSETS_DIRECTORY / "scripts").resolve()
_IMPORT_PATTERN = re.compile(r'^import (\{[^}]*\}) from "(.+)";$', re.MULTILINE)
_EXPORT_PATTERN = re.compile(r"^export (?=(?:async )?(?:const|function|class) (\w+))", re.MULTILINE)


def format_loader_script(tab: str) -> str:
    """Return the `js_on_load` of `gr.HTML` that calls `startTab` in assets/scripts/`tab`/main.js."""
    definitions: dict[str, str] = {}
    main_module = _add_module(_DIRECTORY / tab / "main.js", definitions)
    return f"const modules = {{}};\n{''.join(definitions.values())}{main_module}.startTab(trigger);"


def _add_module(path: Path, definitions: dict[str, str]) -> str:
    """Add the module at `path` to `definitions`, after its imports. Return the expression that holds its exports."""

    def convert_import(match: re.Match[str]) -> str:
        return f"const {match[1]} = {_add_module((path.parent / match[2]).resolve(), definitions)};"

    expression = f'modules["{path.relative_to(_DIRECTORY).as_posix()}"]'
    if expression not in definitions:
        source = _IMPORT_PATTERN.sub(convert_import, path.read_text("utf-8"))
        exports = ", ".join(_EXPORT_PATTERN.findall(source))
        body = f'"use strict";\n{_EXPORT_PATTERN.sub("", source)}return {{ {exports} }};'
        definitions[expression] = f"{expression} = (() => {{\n{body}\n}})();\n"
    return expression
