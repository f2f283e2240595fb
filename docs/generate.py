"""Writes config.md and config.schema.json from the schema: `python docs/generate.py`."""

import json
from pathlib import Path
from typing import get_args

from rsseg.config.schema import Config, Section

INTRODUCTION = """\
# Config

`rsseg init IMAGE...` prints a config to start from. It needs `inputs`, `output`, and one of `clustering.classes`,
`samples` and `model`. A lone item needs no list, and a lone path may stand for an input, `aoi`, `samples` or
`reference`. `--set key.path=value` changes any setting from the command line.

For completion in an editor, start the file with `# yaml-language-server: $schema=PATH/docs/config.schema.json`.
`docs/generate.py` writes this page and that schema from the code.
"""
SHORT_FOR_PATH = ("Input", "Image", "Aoi", "Samples", "Reference")


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [section for argument in get_args(annotation) for section in sections_in(argument)]


def described(shape):
    if "$ref" in shape:
        return "section"
    if "anyOf" in shape:
        return " or ".join(dict.fromkeys(described(one) for one in shape["anyOf"] if one.get("type") != "null"))
    if "enum" in shape or "const" in shape:
        return ", ".join(f"`{value}`" for value in shape.get("enum") or [shape["const"]])
    if "prefixItems" in shape:
        return f"{len(shape['prefixItems'])} numbers"
    if "items" in shape:
        return f"list of {described(shape['items'])}"
    name = {"string": "text", "object": "mapping", "boolean": "`true`, `false`"}.get(shape["type"], shape["type"])
    words = {"minimum": "from", "ge": "from", "exclusiveMinimum": "above", "gt": "above", "maximum": "to", "le": "to"}
    return " ".join([name, *(f"{word} {shape[key]:g}" for key, word in words.items() if key in shape)])


def tables(section, title):
    shapes, lines, below = section.model_json_schema()["properties"], [f"\n## {title or 'Top level'}\n"], []
    lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
    for key, field in section.model_fields.items():
        default = "required" if field.is_required() else ""
        if isinstance(field.default, int | float | str | list) and field.default != []:
            default = f"`{json.dumps(field.default).replace(chr(34), '')}`"
        lines.append(f"| `{key}` | {described(shapes[key])} | {default} | {field.description} |")
        # Dates and layers take the keys of an input, which are listed already.
        inner_sections = [inner for inner in sections_in(field.annotation) if not issubclass(section, inner)]
        below += [tables(inner, f"{title}.{key}".lstrip(".")) for inner in inner_sections]
    return "\n".join(lines + below)


def with_short_forms(shape):
    """The schema of what may be typed, which is more than that of what it stands for."""
    if isinstance(shape, list):
        return [with_short_forms(item) for item in shape]
    if not isinstance(shape, dict):
        return shape
    standard = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
    shape = {standard.get(key, key): with_short_forms(value) for key, value in shape.items()}
    about = {key: shape.pop(key) for key in ("description", "default") if key in shape}
    if shape.get("$ref", "").endswith(SHORT_FOR_PATH):
        box = [{"type": "array", "items": {"type": "number"}}] if shape["$ref"].endswith("Aoi") else []
        shape = {"anyOf": [shape, {"type": "string"}, *box]}
    elif "items" in shape:
        shape = {"anyOf": [shape, shape["items"]]}
    return shape | about


def pages():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **with_short_forms(Config.model_json_schema())}
    return {
        "config.md": f"{INTRODUCTION}{tables(Config, '')}\n",
        "config.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")
