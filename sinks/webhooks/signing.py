"""Symmetric signatures, as the Standard Webhooks specification 1.0.0 defines them."""

import base64
import hmac
from contextlib import suppress

_HOW_TO_MAKE = 'make one with: echo "whsec_$(openssl rand -base64 32)"'


def signing_key(secret: str) -> bytes:
    """Decodes a whsec_ secret. Any other form is refused, because receivers' libraries would read it as other bytes."""
    with suppress(ValueError):
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        if secret.startswith("whsec_") and 24 <= len(key) <= 64:
            return key
    raise ValueError(f"expected whsec_ followed by 24 to 64 bytes in base64; {_HOW_TO_MAKE}")


def webhook_headers(delivery_id: str, seconds: int, body: bytes, key: bytes | None) -> dict[str, str]:
    headers = {"webhook-id": delivery_id, "webhook-timestamp": str(seconds)}
    if key is not None:
        signature = hmac.digest(key, f"{delivery_id}.{seconds}.".encode() + body, "sha256")
        headers["webhook-signature"] = "v1," + base64.b64encode(signature).decode()
    return headers
