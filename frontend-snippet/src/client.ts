/** A live view of one channel, for any framework or none. */

import { createParser } from "eventsource-parser";

import type { ChannelEvent, FileInfo, Message } from "./events.js";
import { address, type Endpoint, isSignedOut, putWithProgress, randomId, Refused, request, type UploadOptions } from "./http.js";
import { parseJson } from "./json.js";
import { Fold, type Run, type Transcript } from "./transcript.js";

export type * from "./events.js";
export { type ChannelInfo, type ChannelList, type Endpoint, listChannels, Refused, type UploadOptions } from "./http.js";
export { LongInteger } from "./json.js";
export { Fold, isLive, type Question, type Reply, type Run, type Step, type Transcript } from "./transcript.js";

export interface ChatOptions extends Endpoint {
  channel: string;
  /** Milliseconds of silence after which the line counts as dead. Three heartbeats by default. */
  timeout?: number;
  /** Load only this many of the newest runs, and as many more with each `loadEarlier()`. */
  last?: number;
  /** Each event that arrives after the transcript has loaded. */
  onEvent?: (event: ChannelEvent) => void;
}

export interface SendOptions {
  id?: string;
  /** The ids of uploads. */
  files?: string[];
  /** For the app's hooks. */
  data?: Record<string, unknown>;
  /** The id of an earlier message. Its turn and all later ones leave the conversation. */
  replaces?: string;
  whenBusy?: "reject" | "queue" | "interrupt";
}

/** `idle` is a client that nobody subscribes to, or whose tab is hidden. */
export type Connection = "idle" | "connecting" | "live" | "reconnecting" | "unauthorized" | "refused";

export interface Snapshot {
  runs: readonly Run[];
  queued: readonly Message[];
  /** The media types that may be uploaded. */
  accept: readonly string[];
  loaded: boolean;
  /** Whether `loadEarlier()` would find more. */
  hasEarlier: boolean;
  connection: Connection;
  /** Why the connection is `unauthorized` or `refused`. */
  error?: Refused;
  /** Names whoever is signed in, to keep their drafts under. */
  viewer?: string;
  /** Goes up whenever the conversation is dropped because that is someone else. */
  signIns: number;
}

const FIRST_RETRY = 250;
const LAST_RETRY = 8000;

function mayPass({ status, code }: Refused): boolean {
  return status >= 500 ? code !== "channel_damaged" : [408, 429].includes(status);
}

export class Chat {
  readonly #options: ChatOptions;
  readonly #path: string;
  readonly #listeners = new Set<() => void>();
  #fold: Fold | undefined;
  #snapshot: Snapshot = { runs: [], queued: [], accept: [], loaded: false, hasEarlier: false, connection: "idle", signIns: 0 };
  #following: AbortController | undefined;
  #mayBeAnother = false;
  #changesToThePast = 0;

  constructor(options: ChatOptions) {
    this.#options = options;
    this.#path = `/channels/${encodeURIComponent(options.channel)}`;
  }

  /** The channel's own URL. */
  get address(): string {
    return address(this.#options, this.#path);
  }

  /** The first subscriber connects, and the last one to leave disconnects. */
  subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    if (!this.#following) this.connect();
    return () => {
      this.#listeners.delete(listener);
      if (!this.#listeners.size) this.close();
    };
  };

  /** The same object until something changes. */
  getSnapshot = (): Snapshot => this.#snapshot;

  /** Connect now, from the cursor. Call it after a login, to skip the wait for the next retry. */
  connect = (): void => {
    this.#following?.abort();
    this.#following = new AbortController();
    globalThis.document?.addEventListener("visibilitychange", this.connect);
    // A browser allows six connections to a host, and all of its tabs share them.
    if (globalThis.document?.hidden) this.#publish({ connection: "idle" });
    else void this.#follow(this.#following.signal);
  };

  /** Hang up, so that access is checked again. With `newLogin`, a refusal also drops the conversation. */
  recheck = ({ newLogin = false } = {}): void => {
    this.#mayBeAnother ||= newLogin;
    if (this.#following) this.connect();
  };

  close(): void {
    globalThis.document?.removeEventListener("visibilitychange", this.connect);
    this.#following?.abort();
    this.#following = undefined;
    this.#publish({ connection: "idle" });
  }

  /** Put the page before in front of the runs. */
  async loadEarlier(): Promise<void> {
    const fold = this.#fold;
    const before = fold?.earlier;
    const changes = this.#changesToThePast;
    if (!before) return;
    const response = await this.#act("GET", `?last=${this.#options.last}&before=${encodeURIComponent(before)}`);
    const page = parseJson<Transcript>(await response.text());
    if (fold !== this.#fold || fold.earlier !== before) return;
    if (changes !== this.#changesToThePast) return this.loadEarlier(); // The page may be out of date.
    fold.prepend(page);
    this.#publish({});
  }

  /** Resolves to the run's id. Sending the same `id` again is safe. */
  async send(text: string | undefined, options: SendOptions | string = {}): Promise<string> {
    const { id = randomId(), whenBusy, ...rest } = typeof options === "string" ? { id: options } as SendOptions : options;
    return (await (await this.#post("messages", { text, id, when_busy: whenBusy, ...rest })).json()).run_id;
  }

  /** Run a message again. Its turn and all later ones leave the conversation. */
  regenerate(messageId: string, options: SendOptions = {}): Promise<string> {
    return this.send(undefined, { ...options, replaces: messageId });
  }

  /** Take a message out of the queue. */
  async withdraw(messageId: string): Promise<void> {
    await this.#post("cancel", { message_id: messageId });
  }

  /** Resolves to the file's description, whose `id` a message can list. */
  async upload(file: Blob, options: UploadOptions = {}): Promise<FileInfo> {
    const name = options.name ?? (file as File).name ?? "file";
    const path = `${this.#path}/files?name=${encodeURIComponent(name)}`;
    const uploaded = globalThis.XMLHttpRequest
      ? putWithProgress(this.#options, path, file, options)
      : request(this.#options, "PUT", path, { body: file, signal: options.signal }).then((reply) => reply.json());
    return (await this.#noticingLogout(uploaded)) as FileInfo;
  }

  /** Remove an upload that no message uses. */
  async discard(fileId: string): Promise<void> {
    await this.#act("DELETE", `/files/${encodeURIComponent(fileId)}`);
  }

  /** `null` dismisses the question. */
  async answer(questionId: string, answer: unknown): Promise<void> {
    await this.#post("answers", { question_id: questionId, answer });
  }

  async cancel(): Promise<void> {
    await this.#post("cancel", {});
  }

  /** The bytes of one of the channel's files. */
  async file(id: string): Promise<Blob> {
    return (await this.#act("GET", `/files/${encodeURIComponent(id)}`)).blob();
  }

  /** Rates a run. A score of `null` takes that back. */
  async feedback(runId: string, score: 1 | -1 | null, comment?: string): Promise<void> {
    await this.#post("feedback", { run_id: runId, score, comment });
  }

  async rename(title: string): Promise<void> {
    await this.#act("PATCH", "", { title });
  }

  async delete(): Promise<void> {
    await this.#act("DELETE", "");
  }

  #act(method: string, route: string, body?: unknown): Promise<Response> {
    return this.#noticingLogout(request(this.#options, method, this.#path + route, { body }));
  }

  async #noticingLogout<T>(outcome: Promise<T>): Promise<T> {
    try {
      return await outcome;
    } catch (error) {
      if (isSignedOut(error)) this.recheck();
      throw error;
    }
  }

  async #post(route: string, body: unknown): Promise<Response> {
    const response = await this.#act("POST", `/${route}`, body);
    // The server is evidently back.
    if (this.#following && !["live", "connecting"].includes(this.#snapshot.connection)) this.connect();
    return response;
  }

  #publish(change: Partial<Snapshot>): void {
    const runs = this.#fold?.runs ?? this.#snapshot.runs;
    const queued = this.#fold?.queued ?? this.#snapshot.queued;
    this.#snapshot = { ...this.#snapshot, runs, queued, loaded: !!this.#fold, hasEarlier: !!this.#fold?.earlier, ...change };
    for (const listener of this.#listeners) listener();
  }

  #forget(): void {
    this.#fold = undefined;
    this.#mayBeAnother = false;
    this.#publish({ runs: [], queued: [], viewer: undefined, signIns: this.#snapshot.signIns + 1 });
  }

  /** Returns false if it is another user. One whom the server doesn't know has only credentials, which change. */
  #noteViewer(viewer: string): boolean {
    const known = this.#snapshot.viewer;
    this.#mayBeAnother = false;
    if (known?.startsWith("user-") && viewer !== known) return false;
    this.#publish({ viewer });
    return true;
  }

  async #follow(closed: AbortSignal): Promise<void> {
    this.#publish({ connection: "connecting" });
    let delay = FIRST_RETRY;
    while (!closed.aborted) {
      try {
        const retry = await this.#stream(closed, () => (delay = FIRST_RETRY));
        delay = Math.min(delay, retry);
      } catch (error) {
        if (closed.aborted) return;
        if (error instanceof Refused && !mayPass(error)) {
          if (this.#mayBeAnother && this.#fold) this.#forget();
          this.#publish({ connection: error.status === 401 ? "unauthorized" : "refused", error });
        } else {
          this.#publish({ connection: "reconnecting", error: undefined });
        }
      }
      // With jitter, so that a restarted server does not get every tab at once.
      await new Promise((resolve) => setTimeout(resolve, delay * (0.5 + Math.random() / 2)));
      delay = Math.min(delay * 2, LAST_RETRY);
    }
  }

  /** Resolves when the server ends the stream, to how soon it wants the next in milliseconds. */
  async #stream(closed: AbortSignal, onOpen: () => void): Promise<number> {
    const line = new AbortController();
    const hangUp = () => line.abort();
    const arm = () => setTimeout(hangUp, this.#options.timeout ?? 45_000);
    const get = (path: string) => request(this.#options, "GET", this.#path + path, { signal: line.signal });
    let watchdog = arm();
    closed.addEventListener("abort", hangUp);
    try {
      if (!this.#fold) {
        const query = this.#options.last ? `?viewer&last=${this.#options.last}` : "?viewer";
        const transcript = parseJson<Transcript & { viewer?: string }>(await (await get(query)).text());
        this.#fold = new Fold(transcript);
        this.#publish({ accept: transcript.accept ?? [], viewer: transcript.viewer });
      }
      const fold = this.#fold;
      const response = await get(`/events?viewer&after=${encodeURIComponent(fold.cursor)}`);
      if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
        throw new Error("Something other than thinkwire answered, such as a login page.");
      }
      this.#publish({ connection: "live", error: undefined });
      let retry = FIRST_RETRY;
      const parser = createParser({
        onRetry: (milliseconds) => (retry = milliseconds),
        onComment: (comment) => {
          if (comment.startsWith("viewer=") && !this.#noteViewer(comment.slice("viewer=".length))) this.#forget();
        },
        onEvent: ({ data, id }) => {
          const event = parseJson<ChannelEvent>(data);
          if (event.type === "rewind" || event.type === "feedback") this.#changesToThePast += 1;
          if (fold === this.#fold && fold.apply(event, id ?? fold.cursor)) this.#options.onEvent?.(event);
        },
      });
      const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
      for (let chunk; !(chunk = await reader.read()).done && !closed.aborted; ) {
        onOpen();
        clearTimeout(watchdog);
        watchdog = arm();
        parser.feed(chunk.value);
        if (fold !== this.#fold) return 0;
        if (fold.runs !== this.#snapshot.runs || fold.queued !== this.#snapshot.queued) this.#publish({});
      }
      return retry;
    } finally {
      clearTimeout(watchdog);
      closed.removeEventListener("abort", hangUp);
      hangUp();
    }
  }
}
