"""Encrypts what must be stored but may hold secrets: environments, headers and journals."""

import base64
import os
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from bide.core import codec
from bide.core.errors import BideError
from bide.system import files
from bide.system.paths import make_private

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

T = TypeVar("T")
_FORMAT = "1:"
_NONCE_BYTES = 12


class SealError(BideError):
    pass


class Sealer:
    def __init__(self, key_path: str) -> None:
        self._path = key_path

    def seal(self, value: object) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._cipher.encrypt(nonce, codec.encode(value).encode(), None)
        return _FORMAT + base64.b64encode(nonce + sealed).decode()

    def unseal(self, sealed: str, kind: type[T]) -> T:
        from cryptography.exceptions import InvalidTag

        try:
            data = base64.b64decode(sealed.removeprefix(_FORMAT))
            return codec.decode(self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None), kind)
        except InvalidTag:
            raise SealError(
                f"it was sealed with another key than the one in {self._path}. Put the old key file back."
            ) from None
        except ValueError:
            raise SealError("what was sealed is damaged, and cannot be read. Run `bide doctor`.") from None

    def fingerprint(self, value: object) -> str:
        """The same for equal values. Without the key, it cannot be used to test a guess."""
        import hashlib

        return hashlib.blake2b(codec.encode(value).encode(), key=self._key, digest_size=12).hexdigest()

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._key)

    @cached_property
    def _key(self) -> bytes:
        try:
            if not os.path.exists(self._path):
                self._make_key()
            with open(self._path, encoding="ascii") as file:
                key = bytes.fromhex(file.read())
            if len(key) not in (16, 24, 32):
                raise ValueError("it has the wrong length")
        except (OSError, ValueError) as error:
            raise SealError(f"cannot use the key in {self._path}: {error}. Restore it, or remove it.") from None
        return key

    def _make_key(self) -> None:
        folder = os.path.dirname(self._path)
        make_private(folder)
        draft = self._path + ".new"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="ascii") as file:
            file.write(os.urandom(32).hex() + "\n")
            file.flush()
            files.sync(file.fileno())
        files.replace(draft, self._path)
        files.sync_folder(folder)  # what the key seals is synced, so the key's name must be too
