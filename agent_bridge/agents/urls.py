"""Checking the URLs that a user gives for a model's server, a callback or a webhook."""

from urllib.parse import urlsplit


def is_http_url(url: str) -> bool:
    """Return whether this is an HTTP or HTTPS URL that a request could be sent to."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


def origin(url: str) -> tuple[str, str, int] | None:
    """Return the scheme, host and port that a URL's requests go to, or None if it is no HTTP URL."""
    if not is_http_url(url):
        return None
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
