"""Reads files behind URLs: GDAL's settings for them, and the few plain requests that GDAL cannot make for us.

`retrying` is the one retry loop. GDAL repeats a request that is answered with a transient status by itself, because
only it can repeat one request of the many in a read; such a failure is final once GDAL reports it.
"""

import base64
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlsplit

from rsseg.config.credentials import display_name, redact
from rsseg.errors import InputError

Result = TypeVar("Result")

RETRIES = 4
FIRST_DELAY_S = 0.25
"""The wait before the first retry; each later one is twice as long."""
TIMEOUT_S = 30
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_REMEDIES = {401: "Check the credentials", 403: "Check the credentials; a signed URL may have expired"}
_ON_NETWORK = re.compile(r"\w://|/vsi(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]")
_GDAL_STATUS = re.compile(r"HTTP (?:response|error) code\b.*?: (\d{3})\b")
_REQUEST_TIMEOUT = "408"
"""The one transient status that GDAL does not retry."""
_WITHOUT_SIDECARS = (".tif", ".tiff", ".jp2")
_VERSION_HEADERS = ("Content-Range", "ETag", "Last-Modified")


class TransientError(InputError):
    """A failure of the network that another attempt may not meet."""


def retrying(attempt: Callable[[], Result]) -> Result:
    """Call `attempt`, and again with growing waits while it raises `TransientError`."""
    for retry in range(RETRIES):
        with suppress(TransientError):
            return attempt()
        time.sleep(FIRST_DELAY_S * 2**retry)
    return attempt()


def is_http(location: str) -> bool:
    """Whether a location is an HTTP or HTTPS URL."""
    return location.lower().startswith(("http://", "https://"))


def is_on_network(location: str) -> bool:
    """Whether reading a location needs the network, even inside a GDAL path such as `/vsizip//vsis3/...`."""
    return _ON_NETWORK.search(location) is not None


def is_worth_retrying(gdal_message: str) -> bool:
    """Whether GDAL failed on a URL in a way that it has not retried, such as a cut connection."""
    status = _GDAL_STATUS.search(gdal_message)
    return status is None or status[1] == _REQUEST_TIMEOUT or status[1].startswith("2")


def escaped(url: str) -> str:
    """A URL with its spaces and non-ASCII letters percent-encoded; what is encoded already stays."""
    return quote(url, safe="%/:?=&@+,;$!*'()[]~#")


def gdal_options(location: str, afresh: bool) -> dict[str, Any]:
    """GDAL's settings for a URL. With `afresh`, it forgets what it knows of the file, failures too, on closing it."""
    has_sidecars = not display_name(location).lower().endswith(_WITHOUT_SIDECARS)
    options = {
        "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if has_sidecars else "EMPTY_DIR",
        "GDAL_HTTP_MAX_RETRY": RETRIES,
        "GDAL_HTTP_RETRY_DELAY": str(FIRST_DELAY_S),
        "GDAL_HTTP_CONNECTTIMEOUT": TIMEOUT_S,
        "GDAL_HTTP_LOW_SPEED_TIME": TIMEOUT_S,
        "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    }
    if afresh:
        options["CPL_VSIL_CURL_NON_CACHED"] = "/vsi"
    return options


def download(url: str, max_bytes: int) -> bytes:
    """A small file's content, cut off at `max_bytes`."""
    _, body = retrying(lambda: _get(url, {}, max_bytes))
    return body


def version_of(url: str) -> str:
    """Text that changes when the file does. Refuses a server that does not serve ranges."""
    headers, _ = retrying(lambda: _get(url, {"Range": "bytes=0-0"}, 1))
    if "Content-Range" not in headers:
        raise InputError(
            f"{display_name(url)}: the server does not serve parts of files (HTTP ranges). Download it first."
        )
    return " ".join(headers.get(name, "") for name in _VERSION_HEADERS)


def _get(url: str, headers: dict[str, str], max_bytes: int) -> tuple[Any, bytes]:
    """One request's response headers and body."""
    from http.client import HTTPException, IncompleteRead
    from urllib.error import HTTPError
    from urllib.request import urlopen

    try:
        with urlopen(_request(url, headers), timeout=TIMEOUT_S) as response:
            body = response.read(max_bytes)
            if response.length and len(body) < max_bytes:
                raise IncompleteRead(body)
            return response.headers, body
    except HTTPError as error:
        cause = f"the server answers {error.code} {error.reason}. {_REMEDIES.get(error.code, 'Check the URL')}"
        is_transient = error.code in _TRANSIENT_STATUSES
    except (OSError, HTTPException) as error:
        cause = f"{getattr(error, 'reason', None) or type(error).__name__}. Check the URL and the connection"
        is_transient = True
    except ValueError:
        cause = "it is not a valid URL. Check its spelling"
        is_transient = False
    # Raised out here, since the original error may quote credentials.
    error_type = TransientError if is_transient else InputError
    raise error_type(redact(f"Cannot fetch {display_name(url)}: {cause}."))


def _request(url: str, headers: dict[str, str]) -> Any:
    """urllib takes no `user:password@`, so it goes in a header that redirects do not pass on."""
    from urllib.request import Request

    parts = urlsplit(escaped(url))
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers=headers)
    if login:
        token = base64.b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request
