/** Values as people read them. */

import { LongInteger } from "./json.js";

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
}

/** "search_docs" and "SearchDocs" both give "Search docs". */
export function humanize(name: string): string {
  const words = name
    .replace(/([a-z])([A-Z])(?=[a-z])/g, (_, last, first) => `${last} ${first.toLowerCase()}`)
    .replace(/[_-]+/g, " ")
    .trim();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export function inline(value: unknown): string {
  if (Array.isArray(value)) return value.map(inline).join(", ");
  if (!isRecord(value)) return String(value ?? "");
  return Object.entries(value)
    .map(([key, item]) => `${key}: ${inline(item)}`)
    .join(", ");
}

export function block(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

export function duration(milliseconds: number, decimals = 1): string {
  const seconds = Math.max(milliseconds, 100) / 1000;
  if (seconds < 60) return `${seconds.toFixed(decimals)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function fileSize(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 999_500 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** Only a web address is ever made a link. */
export function webAddress(url: string | undefined): URL | undefined {
  return url && /^https?:\/\//i.test(url) && URL.canParse(url) ? new URL(url) : undefined;
}

export function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push(item);
  }
  return groups;
}
