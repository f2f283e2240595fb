"""Reading a config with its overrides, and writing the resolved one."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML

from rsseg.config.credentials import redact
from rsseg.config.document import Document, KeyPath, bare_value
from rsseg.config.errors import explain
from rsseg.config.schema import Config, Section
from rsseg.config.values import CommandLineText, is_remote
from rsseg.core import limits
from rsseg.errors import ConfigError

SectionType = TypeVar("SectionType", bound=Section)

MAX_FAULTS_SHOWN = 8


def load_config(source: str | os.PathLike[str] | Mapping[str, Any] | Config, overrides: Sequence[str] = ()) -> Config:
    """Validate a YAML file or a mapping, after applying `key.path=value` overrides.

    Paths in a file are relative to that file; all others to the working folder.
    """
    content: Any
    lines: dict[KeyPath, int] = {}
    origin, folder = "", Path.cwd()
    if isinstance(source, Config):
        content = source.model_dump(exclude_unset=True)
    elif isinstance(source, Mapping):
        content = source
    else:
        origin, folder = os.fspath(source), Path(source).expanduser().absolute().parent
        document = _read(Path(source).expanduser())
        content, lines = document.content, document.lines

    overridden = []
    for override in overrides:
        path, value = _parse_override(override)
        content = _with_value(content, path, value, override)
        overridden.append(path)

    def place(path: KeyPath) -> str:
        if any(path[: len(key)] == key or (path == key[: len(path)] and path not in lines) for key in overridden):
            return "--set: " if path else ""
        line = next((lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in lines), None)
        return f"{origin}, line {line}: " if line else f"{origin}: " if origin else ""

    try:
        return Config.model_validate(content, context={"folder": folder})
    except ValidationError as error:
        faults = [place(path) + sentence for path, sentence in explain(error, content).items()]
        if len(faults) > MAX_FAULTS_SHOWN:
            faults[MAX_FAULTS_SHOWN:] = [f"... and {len(faults) - MAX_FAULTS_SHOWN} more."]
        raise ConfigError(redact("\n".join(faults))) from None


def load_section(section: type[SectionType], settings: Mapping[str, Any]) -> SectionType:
    """Validate a function's keyword arguments as one section of a config."""
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        raise ConfigError(redact("\n".join(explain(error, settings).values()))) from None


def dump_config(config: Config) -> str:
    """Every setting as YAML that loads back, with absolute paths and without the credentials of URLs."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style = False
    yaml.width = 100_000
    text = io.StringIO()
    yaml.dump(_publishable(config.model_dump(exclude_none=True)), text)
    return text.getvalue()


def _publishable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _publishable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_publishable(item) for item in value]
    return redact(value) if isinstance(value, str) and is_remote(value) else value


def _read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            text = file.read(limits.MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read the config {redact(str(path))}: {error.strerror}. `rsseg init IMAGE` prints a new one."
        ) from None
    if len(text) > limits.MAX_CONFIG_BYTES:
        raise ConfigError(
            f"{path} is over the limit of {limits.MAX_CONFIG_BYTES:,} bytes for a config. "
            "Is it the YAML file? Use a glob for many scenes."
        )
    document = Document(text, str(path))
    if not isinstance(document.content, dict):
        raise ConfigError(f"{path} holds no `key: value` settings. `rsseg init IMAGE` prints a config to start from.")
    return document


def _parse_override(override: str) -> tuple[KeyPath, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not all(key.split(".")):
        raise ConfigError(f"--set {redact(override)}: write key.path=value, as in clustering.classes=6.")
    path = tuple(int(step) if step.isdecimal() else step for step in key.split("."))
    if text.startswith(("[", "{", '"', "'")):
        return path, Document(os.fsencode(text), f"--set {key}", CommandLineText).content
    # The shell has taken the quotes that #00ff00 or *.tif would need.
    return path, bare_value(text, CommandLineText)


def _with_value(content: Any, path: KeyPath, value: Any, override: str) -> Any:
    """A copy of `content` with `value` at `path`. Short forms on the way are written out."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        items = list(content) if isinstance(content, list | tuple) else [] if content is None else [content]
        if step > len(items):
            raise ConfigError(f"--set {redact(override)}: that list has {len(items)} entries, counted from 0.")
        items[step : step + 1] = [_with_value(items[step] if step < len(items) else None, rest, value, override)]
        return items
    if isinstance(content, str | os.PathLike):
        content = {"path": content}
    elif isinstance(content, list | tuple) and step in ("bbox", "crs"):
        content = {"bbox": content}
    elif content is not None and not isinstance(content, Mapping):
        hint = "name an entry by its number from 0, as in inputs.0.mask" if isinstance(content, list) else "drop it"
        raise ConfigError(f"--set {redact(override)}: `{step}` is not a key at that place; {hint}.")
    section = dict(content or {})
    return section | {step: _with_value(section.get(step), rest, value, override)}
