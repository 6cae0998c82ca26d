"""Text in any usual encoding and line end, as blocks of whole UTF-8 lines."""

import codecs
from collections.abc import Generator, Iterator

from abstain.errors import InputError
from abstain.io.formats.files import File
from abstain.io.formats.table import Request, damage_reported
from abstain.io.limits import MAX_ROW_BYTES

FIRST_BLOCK_BYTES = 2 << 20
BLOCK_BYTES = 16 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Text:
    """One text file. `encoding` is None for as long as the bytes are UTF-8."""

    def __init__(self, file: File, request: Request) -> None:
        self.file = file
        self.encoding = request.options.encoding or _wide_encoding(file.start())
        self._fallback = request.recipe.encoding or "cp1252"
        for name in filter(None, (self.encoding, self._fallback)):
            try:
                b"a".decode(name, "ignore")
            except (LookupError, ValueError):
                raise InputError(f"There is no text encoding {name!r}. Try utf-8 or cp1252.") from None

    def blocks(self, quoted: bool = False) -> Generator[bytes, None, None]:
        """Blocks that end at a line end: with `quoted`, one outside double quotes where possible."""
        held = b""
        for position, chunk in enumerate(self._utf8()):
            chunk = chunk.removeprefix(codecs.BOM_UTF8) if position == 0 else chunk
            end = chunk.rfind(b"\n") + 1
            if end and not any(mark in part for mark in (b"\r", b'"') for part in (held, chunk)):
                # Plain text is copied once, not twice.
                block, held = b"".join((held, memoryview(chunk)[:end])), chunk[end:]
                yield block
                continue
            held += chunk
            # A last \r may be half of a line end.
            last = len(held.rstrip(b"\r")) if held.endswith(b"\r") else len(held)
            if b"\r" in held:
                held = _unix_line_ends(held[:last]) + held[last:]
            end = _last_line_end(held, quoted)
            if end:
                block, held = held[:end], held[end:]
                yield block
            elif len(held) > MAX_ROW_BYTES:
                raise InputError(
                    f"A line of {self.file.name} is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. "
                    "Is this a table of predictions?"
                )
        if held:
            yield _unix_line_ends(held).removesuffix(b"\n") + b"\n"

    def whole(self) -> Iterator[bytes]:
        """Chunks that end anywhere."""
        for position, chunk in enumerate(self._utf8()):
            yield chunk.removeprefix(codecs.BOM_UTF8) if position == 0 else chunk

    def _utf8(self) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")()
        plain_so_far, size, offset = True, FIRST_BLOCK_BYTES, 0
        with damage_reported(self.file.name, "text"), self.file.open() as stream:
            while True:
                chunk = stream.read(size)
                if self.encoding is None and chunk.isascii() and not decoder.getstate()[0]:
                    yield chunk
                else:
                    try:
                        pending = decoder.getstate()[0]
                        text = decoder.decode(chunk, final=not chunk)
                    except UnicodeError as error:
                        if self.encoding is not None or not plain_so_far:
                            raise self._undecodable(offset + getattr(error, "start", 0)) from error
                        self.encoding = self._fallback
                        decoder = codecs.getincrementaldecoder(self.encoding)()
                        text = self._in_fallback(decoder, pending + chunk, offset)
                    plain_so_far = plain_so_far and text.isascii()
                    yield text.encode()
                if not chunk:
                    return
                offset, size = offset + len(chunk), BLOCK_BYTES

    def _in_fallback(self, decoder: codecs.IncrementalDecoder, chunk: bytes, offset: int) -> str:
        if b"\0" in chunk:
            raise InputError(
                f"{self.file.name} is neither text nor a format that abstain knows, or it is damaged. "
                "Save it as CSV, Parquet or npz, or name its --format or --encoding."
            )
        try:
            return decoder.decode(chunk)
        except UnicodeError as error:
            raise self._undecodable(offset + getattr(error, "start", 0)) from error

    def _undecodable(self, offset: int) -> InputError:
        return InputError(
            f"{self.file.name} is not valid {self.encoding or 'UTF-8'} near byte {offset:,}. "
            "Name its encoding with --encoding, or save it as UTF-8."
        )


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) <= len(start) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _unix_line_ends(text: bytes) -> bytes:
    """Also mends the \\r\\r\\n that Python's csv module leaves on Windows."""
    text = text.replace(b"\r\n", b"\n")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _last_line_end(text: bytes, quoted: bool) -> int:
    last = end = text.rfind(b"\n") + 1
    if not quoted or b'"' not in text:
        return last
    quotes = text.count(b'"', 0, end)
    while quotes % 2 and end:
        previous = text.rfind(b"\n", 0, text.rfind(b'"', 0, end)) + 1
        quotes, end = quotes - text.count(b'"', previous, end), previous
    # A stray quote, as in 5" disk, never closes; the parser tells it from an open one.
    return end or (last if len(text) > BLOCK_BYTES else 0)
