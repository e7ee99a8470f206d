"""A reply's sources: what a model cites, and what retrievers found."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from langchain_core.documents import Document

from thinkwire.capture.display import display_text
from thinkwire.capture.speech import Block
from thinkwire.events import Source

MOST_SOURCES = 200
"""For one reply. A deep research answer cites about a hundred."""
_EXCERPT_LENGTH = 300


def cited_in(blocks: Iterable[Block], text: str) -> Iterator[Source]:
    for block in blocks:
        for note in block.get("annotations") or ():
            if note.get("type") == "citation":
                excerpt = note.get("cited_text")
                # Gemini gives the part of its own reply that the source supports.
                is_own = excerpt and note.get("url") and excerpt in text
                page = _cited_page(note.get("extras") or {})
                yield _source(note.get("title"), note.get("url"), page, None if is_own else excerpt)


def retrieved(document: Document) -> Source:
    metadata = document.metadata
    origin = str(metadata.get("source") or "")
    is_address = origin.lower().startswith(("http://", "https://"))
    # A path's folders are the server's business. This class knows both kinds of slash.
    title = metadata.get("title") or (None if is_address else PureWindowsPath(origin).name)
    url = metadata.get("url") or (origin if is_address else None)
    return _source(title, url, _document_page(metadata), document.page_content)


def distinct(sources: Iterable[Source]) -> list[Source]:
    found: dict[object, Source] = {}
    for source in sources:
        name = source.url or source.title or source.excerpt
        if name:
            found.setdefault((name, source.page), source)
    return list(found.values())[:MOST_SOURCES]


def _cited_page(extras: Mapping[str, Any]) -> Any:
    in_bedrock = (extras.get("location") or {}).get("document_page") or {}
    return extras.get("start_page_number") or in_bedrock.get("start")


def _document_page(metadata: Mapping[str, Any]) -> Any:
    page = metadata.get("page")
    # LangChain's PDF loaders, which give the total, count from 0.
    if isinstance(page, int) and "total_pages" in metadata:
        page += 1
    return metadata.get("page_label") or metadata.get("page_number") or page


def _source(title: Any, url: Any, page: Any, excerpt: str | None) -> Source:
    excerpt = " ".join((excerpt or "")[: _EXCERPT_LENGTH * 4].split())
    if len(excerpt) > _EXCERPT_LENGTH:
        excerpt = excerpt[:_EXCERPT_LENGTH].rstrip() + "…"
    page = str(page or "")[:18]
    return Source(
        title=display_text(str(title)) if title else None,
        url=display_text(str(url)) if url else None,
        page=int(page) if page.isdecimal() else page or None,
        excerpt=display_text(excerpt) or None,
    )
