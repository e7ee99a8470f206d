"""The support articles for Larkspur VPN, an invented product, and a search over them."""

import asyncio
import re
from importlib.resources import files
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from thinkwire import progress

VERSIONS = ["7.2", "7.4", "7.6"]

_FILLER = {"the", "and", "you", "your", "can", "for", "that", "this", "with", "how", "vpn", "not"}
_GENERAL_ARTICLE = "installing.md"


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w{3,}", text.casefold()) if word not in _FILLER}


def _articles() -> list[Document]:
    found = []
    for path in sorted((files(__package__) / "articles").iterdir(), key=lambda path: path.name):
        title, _, body = path.read_text().partition("\n")
        metadata = {"title": title.removeprefix("# "), "source": path.name}
        found.append(Document(body.strip(), metadata=metadata))
    return found


class HelpCenter(BaseRetriever):
    """Ranks by shared word stems, and takes its time so that there is something to watch."""

    seconds_per_article: float = 0.35

    def _get_relevant_documents(self, query: str, **_: Any) -> list[Document]:
        wanted = _stems(query)

        def score(article: Document) -> float:
            in_title = len(wanted & _stems(article.metadata["title"]))
            in_body = len(wanted & _stems(article.page_content))
            is_general = article.metadata["source"] == _GENERAL_ARTICLE
            return 3 * in_title + in_body + (0.5 if is_general else 0)

        ranked = sorted(_articles(), key=score, reverse=True)
        return [article for article in ranked[:2] if score(article)]

    async def _aget_relevant_documents(self, query: str, **_: Any) -> list[Document]:
        articles = _articles()
        for number in range(1, len(articles) + 1):
            progress(f"Reading article {number} of {len(articles)}")
            await asyncio.sleep(self.seconds_per_article)
        return self._get_relevant_documents(query)
