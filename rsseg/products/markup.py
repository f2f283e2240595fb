"""XML in which users' text stays text."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def element(tag: str, *children: Element, text: object = None, **attributes: object) -> Element:
    node = Element(tag, {key: _legal(value) for key, value in attributes.items()})
    node.text = None if text is None else _legal(text)
    node.extend(children)
    return node


def write_xml(path: Path, root: Element) -> None:
    ElementTree.indent(root)
    path.write_text(ElementTree.tostring(root, encoding="unicode") + "\n", "utf-8")


def _legal(value: object) -> str:
    return _ILLEGAL_IN_XML.sub("\ufffd", str(value))
