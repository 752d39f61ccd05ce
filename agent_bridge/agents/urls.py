"""Checking the URLs that a user gives for a model's server, a callback or a webhook."""

from urllib.parse import urlsplit


def is_http_url(url: str) -> bool:
    """Return whether this is an HTTP or HTTPS URL that a request could be sent to."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
