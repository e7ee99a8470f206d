/** The files of a message that is being written: their uploads, and the row that shows them. */

import { html, nothing, type ReactiveControllerHost } from "lit";
import { ref } from "lit/directives/ref.js";
import { repeat } from "lit/directives/repeat.js";

import type { Chat, FileInfo } from "../client.js";
import { fileSize } from "../format.js";
import { icon } from "../icons.js";
import { drawPicture, isPicture } from "./file.js";
import type { Strings } from "./strings.js";
import { describe } from "./submitting.js";

const MOST_FILES = 10;
const MOST_BYTES = 20 * 2 ** 20;
const THUMBNAIL_PIXELS = 96;

interface Attachment {
  name: string;
  size: number;
  /** Set once the server has it. */
  stored?: FileInfo;
  share: number;
  problem?: string;
  upload?: Promise<void>;
  abort?: AbortController;
  drawThumbnail?: (canvas?: Element) => void;
}

export class Attachments {
  #items: Attachment[] = [];

  constructor(
    readonly host: ReactiveControllerHost & { chat: Chat; strings: Strings },
  ) {}

  get isEmpty(): boolean {
    return !this.#items.length;
  }

  get stored(): FileInfo[] {
    return this.#items.flatMap(({ stored }) => stored ?? []);
  }

  add(files: Iterable<File>): void {
    const { chat, strings } = this.host;
    for (const file of files) {
      const item: Attachment = { name: file.name, size: file.size, share: 0 };
      if (isPicture(file.type)) item.drawThumbnail = thumbnail(async () => file);
      if (!chat.getSnapshot().accept.length) item.problem = strings.noFiles;
      else if (file.size > MOST_BYTES) item.problem = strings.fileTooLarge;
      else if (this.#items.filter(({ problem }) => !problem).length >= MOST_FILES) item.problem = strings.tooManyFiles;
      else item.upload = this.#upload(item, file);
      this.#items.push(item);
    }
    this.host.requestUpdate();
  }

  /** Files that the channel has already. */
  restore(files: FileInfo[] = []): void {
    for (const stored of files) {
      const drawThumbnail = isPicture(stored.media_type) ? thumbnail(() => this.host.chat.file(stored.id!)) : undefined;
      this.#items.push({ name: stored.name ?? "", size: stored.size ?? 0, stored, share: 1, drawThumbnail });
    }
    this.host.requestUpdate();
  }

  /** Waits for the uploads and empties the row. If any has failed, it gives nothing and keeps them. */
  async take(): Promise<FileInfo[] | undefined> {
    while (this.#items.some((item) => !item.stored && !item.problem)) {
      await Promise.all(this.#items.map(({ upload }) => upload));
    }
    if (this.#items.some(({ problem }) => problem)) return undefined;
    this.host.requestUpdate();
    return this.#items.splice(0).map(({ stored }) => stored!);
  }

  render() {
    if (this.isEmpty) return nothing;
    return html`<ul class="attachments">${repeat(this.#items, (item) => item, (item) => this.#chip(item))}</ul>`;
  }

  #chip(item: Attachment) {
    const { strings } = this.host;
    const { name, size, stored, share, problem, drawThumbnail } = item;
    return html`<li class=${problem ? "failed" : ""}>
      ${drawThumbnail && !problem ? html`<canvas aria-hidden="true" ${ref(drawThumbnail)}></canvas>` : icon(problem ? "warning" : "file")}
      <div>
        <span dir="auto">${name}</span>
        ${problem
          ? html`<small role="alert">${problem}</small>`
          : stored
            ? html`<small>${fileSize(size)}</small>`
            : html`<progress aria-label=${strings.uploading(name)} .value=${share}></progress>`}
      </div>
      <button type="button" class="quiet" aria-label=${strings.remove(name)} @click=${() => this.#remove(item)}>
        ${icon("remove")}
      </button>
    </li>`;
  }

  async #upload(item: Attachment, file: File): Promise<void> {
    const { chat, strings } = this.host;
    const onProgress = (share: number) => {
      item.share = share;
      this.host.requestUpdate();
    };
    item.abort = new AbortController();
    try {
      // Browsers know no type for most source and log files. The server checks that they are text.
      const typed = file.type ? file : new Blob([file], { type: "text/plain" });
      item.stored = await chat.upload(typed, { name: file.name, onProgress, signal: item.abort.signal });
    } catch (error) {
      item.problem = describe(error, strings);
    }
    this.host.requestUpdate();
  }

  #remove(item: Attachment): void {
    this.#items = this.#items.filter((other) => other !== item);
    item.abort?.abort();
    // If this fails, the file expires by itself.
    if (item.stored) this.host.chat.discard(item.stored.id!).catch(() => {});
    this.host.requestUpdate();
  }
}

function thumbnail(load: () => Promise<Blob>) {
  return (canvas?: Element) => {
    if (canvas) load().then((blob) => drawPicture(blob, canvas as HTMLCanvasElement, THUMBNAIL_PIXELS)).catch(() => {});
  };
}
