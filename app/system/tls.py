"""The TLS options in the URL of a broker or a hot cache, in Redis's spelling for either."""

import os
import re
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode

from tidemill.errors import SetupError

VERIFIED = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
FILES = "ssl_ca_certs", "ssl_certfile", "ssl_keyfile"

_CHOICES: dict[str, dict[str, Any]] = {
    "ssl_cert_reqs": {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_REQUIRED, "none": ssl.CERT_NONE},
    "ssl_check_hostname": {"true": True, "false": False},
}


def split_tls(url: str) -> tuple[str, dict[str, Any] | None]:
    """The URL without its TLS options, and those. None if it asks for no TLS. It may list several hosts."""
    if not re.search(r"(^|;)(rediss|amqps)://|[?&]ssl", url):
        return url, None
    bare, options = [], dict[str, Any]()
    for one in url.split(";"):
        address, _, query = one.partition("?")
        pairs = parse_qsl(query)
        options |= {name: _value(name, value) for name, value in pairs if name.startswith("ssl_")}
        others = urlencode([pair for pair in pairs if not pair[0].startswith("ssl")])
        bare.append(re.sub("^redis:", "rediss:", address) + (f"?{others}" if others else ""))
    if options.get("ssl_cert_reqs") == ssl.CERT_NONE:
        options["ssl_check_hostname"] = False
    return ";".join(bare), options


def _value(name: str, given: str) -> Any:
    if name in FILES:
        if not os.access(given, os.R_OK):
            raise SetupError(f"{given} cannot be read. Mend the URL's option {name}.")
        return os.path.abspath(given)
    if name not in _CHOICES:
        raise SetupError(f"A URL has no option {name}. Use {', '.join([*FILES, *_CHOICES])}.")
    if (choice := given.lower().removeprefix("cert_")) not in _CHOICES[name]:
        raise SetupError(f"The URL's option {name} must be one of {', '.join(_CHOICES[name])}.")
    return _CHOICES[name][choice]
