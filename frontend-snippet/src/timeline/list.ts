/** The filters, and the channels that match them. */

import { html, nothing } from "lit";
import { live } from "lit/directives/live.js";
import { repeat } from "lit/directives/repeat.js";

import type { Address } from "../address.js";
import type { ChannelInfo, RunStatus } from "../client.js";
import { request } from "../http.js";
import { icon } from "../icons.js";

export interface Row extends ChannelInfo {
  name: string;
  user?: string;
  /** Each way in which one of its runs has ended, the latest last. */
  outcomes: RunStatus[];
}

export interface Found {
  channels: Row[];
  count: number;
  /** Channels whose text the server has yet to read. */
  unread: number;
  /** The one that the address names, whether it matches or not. */
  current?: Row;
}

const FILTERS = ["user", "outcome", "text"];
const OUTCOMES = ["failed", "aborted", "cancelled", "completed", "running", "waiting", "lost", "damaged", "thumbs down", "thumbs up"];

export async function find(address: Address, limit: number): Promise<Found> {
  const query = new URLSearchParams([...FILTERS.map((name) => [name, address.get(name)]), ["current", address.get("c")], ["limit", String(limit)]]);
  return (await request({ url: "." }, "GET", `/channels?${query}`)).json();
}

export function isFiltered(address: Address): boolean {
  return FILTERS.some((name) => address.get(name));
}

export function filters(address: Address) {
  const set = ({ target }: Event) => {
    const { name, value } = target as HTMLInputElement;
    address.go({ [name]: value }, { replace: true });
  };
  const chosen = address.get("outcome");
  return html`<div class="filters" role="search" @input=${set}>
    <input type="search" name="text" aria-label="Text" placeholder="Message, answer, tool or error" .value=${live(address.get("text"))} />
    <input type="search" name="user" aria-label="User" placeholder="User" .value=${live(address.get("user"))} />
    <select name="outcome" aria-label="Outcome">
      ${["", ...OUTCOMES].map((outcome) => html`<option value=${outcome} .selected=${outcome === chosen}>${outcome || "Any outcome"}</option>`)}
    </select>
  </div>`;
}

export function rows({ channels, count, unread }: Found, address: Address) {
  const more = unread ? `. Still reading the text of ${unread.toLocaleString()}` : "";
  return html`<small role="status">${count.toLocaleString()} ${count === 1 ? "channel" : "channels"}${more}</small>
    <ul>${repeat(channels, ({ id }) => id, (channel) => row(channel, address))}</ul>`;
}

function row({ id, name, user, title, status, outcomes, updated_at }: Row, address: Address) {
  const outcome = status === "idle" ? outcomes.at(-1) ?? status : status;
  const earlier = outcomes.findLast((other) => other !== outcome && ["failed", "aborted"].includes(other));
  const place = { c: id, run: undefined, step: undefined };
  const when = new Date(updated_at).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  return html`<li>
    <a href=${address.with(place)} aria-current=${id === address.get("c") ? "page" : "false"} @click=${(event: MouseEvent) => address.follow(event, place)}>
      <span>${icon(outcome)} <bdi>${title ?? name}</bdi></span>
      <small>${user ? html`<bdi class="user">${user}</bdi> · ` : nothing}${outcome}${earlier ? html`, <span class="bad">${earlier} earlier</span>` : nothing}</small>
      <small>${when}</small>
    </a>
  </li>`;
}
