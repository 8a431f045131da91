"""The images that a model can be shown."""

import base64
import re

from bide.core.errors import Refusal
from bide.core.journal import Image

# The four kinds that every provider takes.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.*\0",
    "image/webp": rb"RIFF.{4}WEBPVP8",
}
_MOST_BYTES = 3_750_000  # Anthropic takes 5 MB of base64


def image_in(data: bytes) -> Image | None:
    media_type = next((name for name, start in _SIGNATURES.items() if re.match(start, data[:4096], re.DOTALL)), None)
    if not media_type:
        return None
    if len(data) > _MOST_BYTES:
        raise Refusal(f"the image is {len(data):,} bytes, over the limit of {_MOST_BYTES:,}. Read a smaller copy.")
    return Image(media_type, base64.b64encode(data).decode())
