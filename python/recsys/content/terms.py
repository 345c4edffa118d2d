"""An item's words as hashed terms: the term frequencies of its TF-IDF vector.

A term is four bytes, a 28-bit hash and a frequency from 1 to 15, as `score.TermIndex` takes them.
Terms depend on the one field that they come from, so they merge between edits as that field does.
"""

import re
import struct
import unicodedata
from binascii import a2b_base64, b2a_base64
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from zlib import crc32

from recsys.events.items import Item

#: Thai, Lao, Burmese, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
#: \w leaves out accents, and the vowel signs of Hebrew, Arabic and Indic scripts.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_RUNS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]+|[{_MARKS}])+)")
_ASCII_WORDS = re.compile(r"[a-z0-9]+")
_DIGIT = re.compile(r"\d")
_MARKUP = re.compile(r"<[a-zA-Z/!][^<>]*>|&#?\w{2,8};")
#: How many characters of a text are read, and how many words of each field are kept.
_READ, _KEPT = 4000, 24
#: A word also counts by its first letters, so that "cake" meets "cakes" in any language.
_STEM = 4
#: Frequencies. A word of the text has from 2 to 4, by how often it is used.
_TITLE, _TAG = 3, 7


class EncodedItem(Item, frozen=True, gc=False):
    """An item with the terms of its title and text, in base64 because Lua has no binary type."""

    title_terms: str | None = None
    text_terms: str | None = None


def words(text: str) -> list[str]:
    """Scripts written without spaces give pairs of characters, and need no dictionary."""
    if text.isascii():
        return _ASCII_WORDS.findall(text.lower())
    found: list[str] = []
    for unspaced, word in _RUNS.findall(folded(text)):
        found += [word] if word else (unspaced[i : i + 2] for i in range(len(unspaced) - 1 or 1))
    return found


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def plain(text: str) -> str:
    """The start of a text, without the HTML that shops and publishers keep in it."""
    return _MARKUP.sub(" ", text[: 5 * _READ])[:_READ]


def encode(item: Item) -> dict[str, Any]:
    """The fields of `EncodedItem` for whichever of title and text the item states."""
    found = {}
    if item.title is not None:
        found["title_terms"] = _title_terms(item.title)
    if item.text is not None:
        found["text_terms"] = _text_terms(item.text)
    return {name: b2a_base64(terms, newline=False).decode() for name, terms in found.items()}


def terms(item: Item) -> bytes:
    """Of its title and text and, if those have any, of its tags.

    Only a field that comes without its terms is encoded here.
    """
    title, text = getattr(item, "title_terms", None), getattr(item, "text_terms", None)
    found = a2b_base64(title) if title else _title_terms(item.title) if item.title else b""
    found += a2b_base64(text) if text else _text_terms(item.text) if item.text else b""
    if found and item.tags:
        found += b"".join(map(_tag_term, item.tags[:_KEPT]))
    return found


def _title_terms(title: str) -> bytes:
    found = list(dict.fromkeys(words(title)))[:_KEPT]
    # A number or a model name is its own stem.
    stems = [(word if _DIGIT.search(word) else word[:_STEM]) + "*" for word in found]
    return _packed((term, _TITLE) for term in dict.fromkeys(found + stems))


def _text_terms(text: str) -> bytes:
    # Which words are rare is not known yet, but in any language the longer ones tend to be.
    counts = Counter(words(plain(text)))
    merits = {word: min(count, _TITLE) * min(len(word), 8) ** 2 for word, count in counts.items()}
    kept = sorted(merits, key=merits.__getitem__, reverse=True)[:_KEPT]
    return _packed((word, min(counts[word] + 1, _TITLE + 1)) for word in kept)


@lru_cache(maxsize=65536)
def _tag_term(tag: str) -> bytes:
    """A tag of one word matches that word in titles and texts."""
    return _packed([(name, _TAG)] if (name := folded(tag)) else [])


def _packed(frequencies: Iterable[tuple[str, int]]) -> bytes:
    found = [crc32(term.encode(errors="replace")) & ~15 | count for term, count in frequencies]
    return struct.pack(f"<{len(found)}I", *found)
