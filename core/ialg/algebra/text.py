"""Sequences as text, one a line: `,ab=c,de=f`. The last fact is the query."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ialg import limits
from ialg.algebra.tokens import SYMBOLS, TOKENS_PER_FACT, VOCABULARY, to_batch, to_tokens
from ialg.errors import InputError
from ialg.files import read_text
from ialg.task import Batch, Ints, Prompt

_HEX = "".join(VOCABULARY[:SYMBOLS])
_CHARACTERS = np.frombuffer(f"{''.join(VOCABULARY)}?".encode(), np.uint8)  # -1 is `?`
_UNNAMED = " "
_MISSING = "\xff"  # -1, as a byte
_HEX_IDS = str.maketrans(_HEX + "?", "".join(map(chr, range(SYMBOLS))) + _MISSING)

_SYMBOL = r"[^\W_]"
_TIMES = "*·⋅×∘"
_CONTENT = re.compile(r'^[^\S\n]*+(?!"#)(?![,;"\t ]*+(?:#|$))([^#\n]+)', re.MULTILINE)
_PLAIN = re.compile(r"(?:,[0-9a-f]{2}=[0-9a-f])++")
_SPACED = re.compile(rf"(=\s*+{_SYMBOL})\s++(?=[^=,;]++=)")  # facts parted by spaces alone
_FACT = re.compile(rf"({_SYMBOL})[{_TIMES}]?({_SYMBOL})=({_SYMBOL}|\??)")
_LONGEST_LINE = 50 * limits.FACTS


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequences as a user wrote them. They may differ in length, and in their symbols' names."""

    origin: str
    lines: tuple[int, ...]  # each one's line number, from 1
    names: tuple[str, ...]  # each one's symbols, a character for each id in turn
    ids: tuple[bytes, ...]  # each one's facts, a byte for each symbol

    def __len__(self) -> int:
        return len(self.lines)

    def facts(self, row: int) -> Ints:
        """[k, 3], with -1 for a missing answer."""
        return _as_facts([self.ids[row]]).squeeze(0)

    def symbols(self, row: int) -> tuple[str, ...]:
        """Each token's text, by id. A symbol that the user has not named reads like `<12>`."""
        names = (f"<{i}>" if name == _UNNAMED else name for i, name in enumerate(self.names[row]))
        return (*names, *VOCABULARY[SYMBOLS:])

    def text(self, row: int) -> str:
        """One sequence in the usual form, with the user's symbols."""
        plain = format_facts(self.facts(row)[None])[0]
        return plain.translate(str.maketrans(_HEX, self.names[row]))

    def by_length(self) -> list[tuple[Ints, Ints]]:
        """For each length, shortest first: which sequences have it [n], and their facts."""
        rows = defaultdict(list)
        for row, ids in enumerate(self.ids):
            rows[len(ids)].append(row)
        groups = (rows[length] for length in sorted(rows))
        return [(np.array(same), _as_facts([self.ids[row] for row in same])) for same in groups]

    def batches(self) -> list[tuple[Ints, Batch]]:
        """For each length: which sequences have it [n], and the questions that they ask."""
        about = f"sequences in {self.origin}"
        return [(rows, to_batch(facts, self.origin, about)) for rows, facts in self.by_length()]


def format_facts(facts: Ints) -> list[str]:
    """A line for each sequence of facts [n, k, 3]. A missing answer is `?`."""
    return [_CHARACTERS[tokens].tobytes().decode() for tokens in to_tokens(facts)]


def read(path: Path) -> Sequences:
    return parse(read_text(path, limits.FILE_BYTES), str(path))


def parse(text: str, origin: str = "the text") -> Sequences:
    """Read sequences. Messages say that they come from `origin`."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    spans = [found.span(1) for found in islice(_CONTENT.finditer(text), limits.SEQUENCES + 1)]
    if not spans:
        raise InputError(f"No sequences in {origin}. Write one a line, such as ,ab=c,ba=?")
    if len(spans) > limits.SEQUENCES:
        raise InputError(f"More than the limit of {limits.SEQUENCES:,} sequences in {origin}.")
    if sum(text.count("=", *span) for span in spans) * TOKENS_PER_FACT > limits.TOKENS:
        raise InputError(f"More than the limit of {limits.TOKENS:,} tokens in {origin}.")

    parsed = []
    line, seen = 1, 0
    for start, end in spans:
        line, seen = line + text.count("\n", seen, start), start
        try:
            parsed.append((line, *_encode(_symbols(text[start:end]))))
        except InputError as error:
            raise InputError(f"Line {line} of {origin}: {error}") from None
    lines, names, ids = zip(*parsed, strict=True)
    return Sequences(origin, lines, names, ids)


def read_prompts(prompts: Sequence[str], answers: Sequence[str]) -> tuple[list[Prompt], list[int]]:
    """Prompts that end at the query's `=`, and answers. A symbol has one id in all of them."""
    written = [_symbols(prompt.partition("#")[0]) for prompt in prompts]
    answers = [unicodedata.normalize("NFKC", answer).strip() for answer in answers]
    for prompt, symbols in zip(prompts, written, strict=True):
        if not symbols.endswith("?"):
            raise InputError(f"{prompt[-30:]!r} must end at its query's =, without the answer.")
    for answer in answers:
        if not re.fullmatch(_SYMBOL, answer):
            raise InputError(f"the answer {answer[:30]!r} is not a single letter or digit.")
    names, _ = _encode("".join([*written, *answers]))
    texts = (*names, *VOCABULARY[SYMBOLS:])
    read = []
    for symbols in written:
        facts = np.array([names.find(symbol) for symbol in symbols], np.int16).reshape(1, -1, 3)
        tokens = to_tokens(facts)[0, :-1]
        read.append(Prompt(tokens, tuple(texts[token] for token in tokens)))
    return read, [names.index(answer) for answer in answers]


def _symbols(line: str) -> str:
    """A line's symbols, three for each fact, with `?` for a missing answer."""
    if (count := line.count("=")) > limits.FACTS:
        raise InputError(f"{count:,} facts are more than the limit of {limits.FACTS:,}.")
    if len(line) > _LONGEST_LINE:
        raise InputError(f"it is longer than the limit of {_LONGEST_LINE:,} characters.")
    if _PLAIN.fullmatch(line):
        return line.replace(",", "").replace("=", "")
    parts = re.split('[,;"]', _SPACED.sub(r"\1,", unicodedata.normalize("NFKC", line)))
    facts = [fact for part in parts if (fact := "".join(part.split()))]
    if not facts:
        raise InputError("it has no facts.")
    if len(facts) > limits.FACTS:
        raise InputError(f"{len(facts):,} facts are more than the limit of {limits.FACTS:,}.")
    symbols = []
    for place, fact in enumerate(facts, 1):
        found = _FACT.fullmatch(fact)
        if not found:
            raise InputError(f"fact {place}, {fact[:30]!r}, {_fault(fact)}.")
        a, b, c = found.groups()
        if c in "?" and place < len(facts):
            raise InputError(f"fact {place}, {fact!r}, has no answer. Only the last may lack one.")
        symbols.append(a + b + (c or "?"))
    return "".join(symbols)


def _fault(fact: str) -> str:
    if stray := re.search(rf"[^\w=?{_TIMES}]|_", fact):
        return f"holds {stray[0]!r}, which is not a letter or a digit"
    if "=" not in fact:
        return "has no '='. Write a fact like ab=c, and start a comment with #"
    if fact.count("=") > 1:
        return "has more than one '='. Put a comma between facts"
    return "needs two symbols before its '=' and one after, each a single letter or digit"


def _encode(symbols: str) -> tuple[str, bytes]:
    """The symbols' names by id, and their ids."""
    if not symbols.strip(_HEX + "?"):
        return _HEX, symbols.translate(_HEX_IDS).encode("latin-1")
    used = sorted(set(symbols) - {"?"}, key=lambda name: (name not in _HEX, name))
    if len(used) > SYMBOLS:
        raise InputError(f"it has {len(used)} different symbols, and a model knows {SYMBOLS}.")
    # An id follows from the name, never from where it stands: in order of appearance, the lines
    # of one template would all give their answer, or their identity, the same id.
    ids: dict[str, int] = {}
    for name in used:
        wanted = int(name, 36) if name.isascii() else ord(name)
        nearest = ((wanted + step) % SYMBOLS for step in range(SYMBOLS))
        ids[name] = next(free for free in nearest if free not in ids.values())
    by_id = {symbol: name for name, symbol in ids.items()}
    names = "".join(by_id.get(symbol, _UNNAMED) for symbol in range(SYMBOLS))
    return names, symbols.translate(str.maketrans(ids | {"?": ord(_MISSING)})).encode("latin-1")


def _as_facts(ids: list[bytes]) -> Ints:
    return np.frombuffer(b"".join(ids), np.int8).reshape(len(ids), -1, 3).astype(np.int16)


def parse_batch(sequences: str) -> Batch:
    """Sequences of one length, one a line, such as `ab=c,ba=c`, as questions for a model."""
    batches = parse(sequences).batches()
    if len(batches) > 1:
        raise InputError(
            "A batch holds sequences of one length. For a file of several, use "
            "ialg.measure('eval', run, file=...)."
        )
    return batches[0][1]
