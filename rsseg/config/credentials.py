"""Keeping the passwords and tokens of URLs out of messages and outputs."""

import re

_USER = re.compile(r"(?<=://)[^/\s]*@")
_URL_QUERY = re.compile(r"""((?:://|/vsi)[^\s?]*)\?[^\s"]*?(?=[.,:;)'`]*(?:[\s"]|$))""")
# GDAL also quotes a URL's last part alone, as in "scene.tif?sig=...".
_BARE_QUERY = re.compile(r"""\?[\w.%-]+=[^\s"]*?(?=[.,:;)'`]*(?:[\s"]|$))""")


def redact(text: str) -> str:
    """`text` without the user, password and query of any URL in it."""
    return _BARE_QUERY.sub("", _URL_QUERY.sub(r"\1", _USER.sub("", text)))
