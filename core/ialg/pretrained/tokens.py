"""A Hugging Face tokenizer, with each token shown as it stands in a text."""

import re
from functools import cached_property
from typing import Any

from ialg.errors import InputError

# SentencePiece adds a space at the start of a text and drops it again in decoding, so a fragment
# is encoded and decoded after one of these.
_ANCHORS = ("\n", ".", "a")
# Byte-level BPE writes a printable byte as itself, and numbers the others from U+0100.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + i): byte for i, byte in enumerate(b for b in range(256) if b not in _PRINTABLE)
}


class Tokenizer:
    def __init__(self, tokenizer: Any, size: int, digest: str) -> None:
        """`size` is the number of tokens that the model has, which may be more or fewer."""
        self.original, self.digest = tokenizer, digest
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.no_padding()
        self.size = min(size, len(tokenizer))
        self.special: list[int] = tokenizer.all_special_ids
        starts = (tokenizer.bos_token_id, tokenizer.eos_token_id)
        self.start: int | None = next((t for t in starts if t is not None and t < self.size), None)

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """Each token's text in the middle of a text, with its space. Stray bytes read `\\xe2`."""
        anchor = self.whole("a")[-1]
        decode = self.original.backend_tokenizer.decode_batch
        before, *decoded = decode(
            [[anchor], *([anchor, token] for token in range(self.size))], skip_special_tokens=False
        )
        return tuple(
            self._with_bytes(token) if "\ufffd" in text else text.removeprefix(before)
            for token, text in enumerate(decoded)
        )

    def _with_bytes(self, token: int) -> str:
        piece: str = self.original.convert_ids_to_tokens(token)
        if single := re.fullmatch(r"<0x([0-9A-F]{2})>", piece):
            return bytes.fromhex(single[1]).decode(errors="backslashreplace")
        if all(character in _BYTES for character in piece):
            return bytes(_BYTES[c] for c in piece).decode(errors="backslashreplace")
        return piece.replace("▁", " ")

    def spans(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """A whole text's tokens, and the characters that each covers. Nothing is added."""
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"{text[:40]!r} is not valid Unicode.") from None
        encoded = self.original.backend_tokenizer.encode(text, add_special_tokens=False)
        for token, (start, end) in zip(encoded.ids, encoded.offsets, strict=True):
            if token >= self.size:
                raise InputError(
                    f"The tokenizer knows {text[start:end]!r}, and the model does not."
                )
        return encoded.ids, encoded.offsets

    def whole(self, text: str) -> list[int]:
        return self.spans(text)[0]

    def after(self, before: str, text: str) -> list[int] | None:
        """The tokens that `text` adds to `before`. None if a token reaches across the two."""
        first, both = self.whole(before), self.whole(before + text)
        return both[len(first) :] if both[: len(first)] == first else None

    def fragment(self, text: str) -> list[int]:
        """The tokens of a piece of text where it follows other text."""
        found = (self.after(anchor, text) for anchor in _ANCHORS)
        return next((tokens for tokens in found if tokens is not None), self.whole(text))
