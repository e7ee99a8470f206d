/** A user's message. */

import { html, nothing } from "lit";

import type { Chat } from "../client.js";
import type { Written } from "./composer.js";
import { filesView } from "./file.js";
import type { Strings } from "./strings.js";

export function messageView({ text, files }: Written, chat: Chat, strings: Strings, below: unknown = nothing) {
  return html`<div class="message">
    ${filesView(files, chat, strings)}
    ${text ? html`<p class="bubble" dir="auto"><span class="unseen">${strings.you}: </span>${text}</p>` : nothing}
    ${below}
  </div>`;
}
