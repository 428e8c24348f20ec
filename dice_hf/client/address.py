"""Checks the address of an OpenAI-compatible API, as a user typed it."""

import httpx2


def api_address(url: str, role: str) -> httpx2.URL:
    """Parse an address. The error calls it the `role`, and does not repeat it, as it may hold a password."""
    try:
        address = httpx2.URL(url)
        usable = address.scheme in ("http", "https") and address.host and (address.port or 0) in range(2**16)
    except (httpx2.InvalidURL, UnicodeError):
        usable = False
    if not usable or address.userinfo:
        raise ValueError(
            f"The {role} must be an address such as http://localhost:8000/v1, with no key, user or password."
        )
    return address
