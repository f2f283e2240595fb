"""Files behind URLs: GDAL's settings for them, and the few plain requests that GDAL cannot make for us."""

import base64
import logging
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from rsseg.config.credentials import redact
from rsseg.errors import InputError

RETRIES = 4
FIRST_DELAY_S = 0.25
TIMEOUT_S = 30
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_REMEDIES = {401: "Check the credentials", 403: "Check the credentials; a signed URL may have expired"}


def is_http(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def is_on_network(location: str) -> bool:
    return re.search(r"\w://|/vsi(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]", location) is not None


def escaped(url: str) -> str:
    return quote(url, safe="%/:?=&@+,;$!*'()[]~#")


def gdal_options(location: str, afresh: bool) -> dict[str, Any]:
    """With `afresh`, GDAL forgets what it knows of the file, failures included, on closing it."""
    has_sidecars = not redact(location).lower().endswith((".tif", ".tiff", ".jp2"))
    options = {
        "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if has_sidecars else "EMPTY_DIR",
        "GDAL_HTTP_MAX_RETRY": RETRIES,
        "GDAL_HTTP_RETRY_DELAY": str(FIRST_DELAY_S),
        "GDAL_HTTP_CONNECTTIMEOUT": TIMEOUT_S,
        "GDAL_HTTP_LOW_SPEED_TIME": TIMEOUT_S,
        "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    }
    return options | ({"CPL_VSIL_CURL_NON_CACHED": "/vsi"} if afresh else {})


def attempts() -> Iterator[bool]:
    """Yields whether this is the last attempt, and waits longer before each."""
    for attempt in range(RETRIES + 1):
        yield attempt == RETRIES
        time.sleep(FIRST_DELAY_S * 2**attempt)


def download(url: str, max_bytes: int) -> bytes:
    return _get(url, {}, max_bytes)[1]


def version_of(url: str) -> str:
    """Text that changes when the file does."""
    headers, _ = _get(url, {"Range": "bytes=0-0"}, 1)
    if "Content-Range" not in headers:
        raise InputError(f"{redact(url)}: the server does not serve parts of files (HTTP ranges). Download it first.")
    return " ".join(headers.get(name, "") for name in ("Content-Range", "ETag", "Last-Modified"))


def _get(url: str, headers: dict[str, str], max_bytes: int) -> tuple[Any, bytes]:
    from http.client import HTTPException, IncompleteRead
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    for is_last in attempts():
        try:
            parts = urlsplit(escaped(url))
            user, _, host = parts.netloc.rpartition("@")
            request = Request(parts._replace(netloc=host).geturl(), headers=headers)
            if user:
                token = base64.b64encode(unquote(user).encode()).decode()
                request.add_unredirected_header("Authorization", f"Basic {token}")
            with urlopen(request, timeout=TIMEOUT_S) as response:
                body = response.read(max_bytes)
                if response.length and len(body) < max_bytes:
                    raise IncompleteRead(body)
                return response.headers, body
        except HTTPError as error:
            cause = f"the server answers {error.code} {error.reason}. {_REMEDIES.get(error.code, 'Check the URL')}"
            if is_last or error.code not in _PASSING_STATUSES:
                break
        except (OSError, HTTPException) as error:
            cause = f"{getattr(error, 'reason', None) or type(error).__name__}. Check the URL and the connection"
            if is_last:
                break
        except ValueError:
            cause = "it is not a valid URL. Check its spelling"
            break
    raise InputError(redact(f"Cannot fetch {url}: {cause}."))


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


# rasterio logs GDAL's messages, which quote URLs in full.
for _module in ("_env", "_err", "_base", "_io", "env"):
    logging.getLogger(f"rasterio.{_module}").addFilter(_redact_record)
