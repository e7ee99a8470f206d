/** Requests to a thinkwire mount. */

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
  if (body !== undefined) headers.set("Content-Type", "application/json");
  const response = await fetch(endpoint.url.replace(/\/+$/, "") + path, {
    method,
    headers,
    body: JSON.stringify(body),
    credentials: endpoint.credentials,
    cache: "no-store",
    signal: signal ?? AbortSignal.timeout(60_000),
  });
  if (response.ok) return response;
  const error = (await response.json().catch(() => undefined))?.error;
  throw new Refused(response.status, error?.code ?? "http_error", error?.message ?? `HTTP ${response.status}`);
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
