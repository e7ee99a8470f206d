/** Requests to a thinkwire mount. */

import type { Failure, FieldError } from "./events.js";
import { encodeJson } from "./json.js";

export interface Endpoint {
  /** Where `create_app` is mounted, such as "/chat". */
  url: string;
  /** Called for every request and reconnect, so it can give a fresh bearer token. */
  headers?: () => HeadersInit | Promise<HeadersInit>;
  /** "include" sends cookies to another origin. */
  credentials?: RequestCredentials;
}

/** The server, or a proxy before it, said no. */
export class Refused extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    /** What is wrong where, if an answer was refused. */
    readonly fields: FieldError[] = [],
  ) {
    super(message);
  }
}

export function isSignedOut(error: unknown): boolean {
  return error instanceof Refused && error.status === 401;
}

export async function request(
  endpoint: Endpoint,
  method: string,
  path: string,
  { body, signal }: { body?: unknown; signal?: AbortSignal } = {},
): Promise<Response> {
  const headers = new Headers(await endpoint.headers?.());
  const isJson = body !== undefined && !(body instanceof Blob);
  if (isJson) headers.set("Content-Type", "application/json");
  const response = await fetch(address(endpoint, path), {
    method,
    headers,
    body: isJson ? encodeJson(body) : (body as Blob | undefined),
    credentials: endpoint.credentials,
    cache: "no-store",
    signal: signal ?? AbortSignal.timeout(60_000),
  });
  if (response.ok) return response;
  throw refusal(response.status, await response.json().catch(() => undefined));
}

function refusal(status: number, body?: { error?: Failure & { fields?: FieldError[] } }): Refused {
  return new Refused(status, body?.error?.code ?? "http_error", body?.error?.message ?? `HTTP ${status}`, body?.error?.fields);
}

export interface UploadOptions {
  /** By default, a `File`'s own. */
  name?: string;
  /** Gets the share that is sent, from 0 to 1. Only in a browser. */
  onProgress?: (share: number) => void;
  signal?: AbortSignal;
}

/** `fetch` reports no progress for what it sends. */
export async function putWithProgress(endpoint: Endpoint, path: string, body: Blob, options: UploadOptions): Promise<unknown> {
  const headers = new Headers(await endpoint.headers?.());
  options.signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const line = new XMLHttpRequest();
    line.open("PUT", address(endpoint, path));
    line.responseType = "json";
    line.withCredentials = endpoint.credentials === "include";
    headers.forEach((value, name) => line.setRequestHeader(name, value));
    line.upload.onprogress = ({ loaded, total }) => options.onProgress?.(loaded / total);
    line.onload = () => (line.status === 201 ? resolve(line.response) : reject(refusal(line.status, line.response)));
    line.onerror = line.onabort = () => reject(new Error("The upload did not finish."));
    options.signal?.addEventListener("abort", () => line.abort());
    line.send(body);
  });
}

export function address(endpoint: Endpoint, path: string): string {
  return endpoint.url.replace(/\/+$/, "") + path;
}

export interface ChannelInfo {
  id: string;
  updated_at: number;
  status: "idle" | "running" | "waiting" | "lost" | "damaged";
  title?: string;
}

export interface ChannelList {
  channels: ChannelInfo[];
  /** Pass it as `before` for the next page. */
  next?: string;
}

export async function listChannels(endpoint: Endpoint, before?: string): Promise<ChannelList> {
  const query = before ? `?before=${encodeURIComponent(before)}` : "";
  return (await request(endpoint, "GET", `/channels${query}`)).json();
}

/** Not `randomUUID`, which pages served over plain HTTP don't have. */
export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
