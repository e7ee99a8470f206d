/** One thing that the agent said, with its data, files and sources. */

import { html, nothing } from "lit";

import type { Chat, Reply, Source } from "../client.js";
import { isRecord, webAddress } from "../format.js";
import { icon } from "../icons.js";
import { filesView } from "./file.js";
import { facts } from "./outcome.js";
import type { Strings } from "./strings.js";

/** A longer list starts folded. */
const OPEN_SOURCES = 5;

export function replyView(reply: Reply, streaming: boolean, chat: Chat, strings: Strings) {
  const { text, data, files, sources } = reply;
  // Beside data, the text is the same data as JSON.
  const body =
    data !== undefined
      ? facts(isRecord(data) ? Object.entries(data) : [[strings.result, data]])
      : text &&
        html`<thinkwire-markdown class="answer" .strings=${strings} .content=${[text, streaming]}></thinkwire-markdown>`;
  return html`${body || nothing}
    ${filesView(files, chat, strings)}
    ${sources
      ? html`<details class="sources" ?open=${sources.length <= OPEN_SOURCES}>
          <summary>${icon("chevron")}${strings.sources(sources.length)}</summary>
          <ol>${sources.map((source) => sourceView(source, strings))}</ol>
        </details>`
      : nothing}`;
}

function sourceView({ title, url, page, excerpt }: Source, strings: Strings) {
  const address = webAddress(url);
  const name = title ?? address?.host ?? url;
  const place = [title && address?.host, page !== undefined && strings.page(page)].filter(Boolean).join(" · ");
  return html`<li>
    ${address
      ? html`<a href=${address.href} target="_blank" rel="noopener noreferrer" dir="auto">${name}</a>`
      : html`<span class="title" dir="auto">${name}</span>`}
    <small>${place}</small>
    ${excerpt ? html`<p dir="auto" title=${excerpt}>${excerpt}</p>` : nothing}
  </li>`;
}
