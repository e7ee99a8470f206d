/** One file: a picture if it is an image of the channel's own, and otherwise something to save. */

import { html, LitElement, nothing, type PropertyValues } from "lit";

import type { Chat, FileInfo } from "../client.js";
import { fileSize, webAddress } from "../format.js";
import { icon } from "../icons.js";
import type { Strings } from "./strings.js";
import { describe } from "./submitting.js";

/** Pixels. A larger picture would only cost memory, as the column is narrower. */
const WIDEST = 1600;

export function isPicture(mediaType = ""): boolean {
  return /^image\/(png|jpeg|gif|webp|avif)$/.test(mediaType);
}

/** Not an `img`, which could send no bearer token and would need more of a security policy. */
export async function drawPicture(blob: Blob, canvas: HTMLCanvasElement, widest: number): Promise<void> {
  const picture = await createImageBitmap(blob);
  const scale = Math.min(widest / picture.width, 1);
  canvas.width = picture.width * scale;
  canvas.height = picture.height * scale;
  canvas.getContext("2d")!.drawImage(picture, 0, 0, canvas.width, canvas.height);
  picture.close();
}

export function filesView(files: FileInfo[] | undefined, chat: Chat, strings: Strings) {
  const view = (file: FileInfo) => html`<thinkwire-file .chat=${chat} .file=${file} .strings=${strings}></thinkwire-file>`;
  return files?.length ? html`<div class="files">${files.map(view)}</div>` : nothing;
}

export class FileElement extends LitElement {
  static override properties = { file: {}, strings: {}, isPicture: { state: true }, problem: { state: true } };

  declare chat: Chat;
  declare file: FileInfo;
  declare strings: Strings;
  declare isPicture: boolean;
  declare problem: string | undefined;
  readonly #nearness = new IntersectionObserver((seen) => seen.some((one) => one.isIntersecting) && this.#draw());

  protected override createRenderRoot() {
    return this;
  }

  protected override willUpdate(changed: PropertyValues): void {
    if (!changed.has("file")) return;
    this.isPicture = !!this.file.id && isPicture(this.file.media_type);
    if (this.isPicture) this.#nearness.observe(this);
  }

  override render() {
    const { id, name, size = 0, url } = this.file;
    if (!id) {
      // Its address could carry the conversation out, so it takes a click.
      const address = webAddress(url);
      return address
        ? html`<a class="file" href=${address.href} target="_blank" rel="noopener noreferrer">
            ${icon("link")}<span>${address.pathname.split("/").at(-1) || address.host}</span><small>${address.host}</small>
          </a>`
        : html`<span class="file">${icon("file")}<span>${url}</span></span>`;
    }
    return html`
      ${this.isPicture ? html`<canvas role="img" aria-label=${name ?? this.strings.image} height="0"></canvas>` : nothing}
      <button class="file" @click=${this.#save}>
        ${icon("file")}<span class="unseen">${this.strings.save}</span><span dir="auto">${name}</span><small>${fileSize(size)}</small>
      </button>
      ${this.problem ? html`<p class="problem" role="alert">${this.problem}</p>` : nothing}
    `;
  }

  async #draw(): Promise<void> {
    this.#nearness.disconnect();
    try {
      await drawPicture(await this.chat.file(this.file.id!), this.querySelector("canvas")!, WIDEST);
    } catch {
      this.isPicture = false; // It can still be saved, which says what is wrong.
    }
  }

  #save = async (): Promise<void> => {
    this.problem = undefined;
    try {
      // With its own type, an HTML file's address would be a page on this origin.
      const bytes = new Blob([await this.chat.file(this.file.id!)], { type: "application/octet-stream" });
      const href = URL.createObjectURL(bytes);
      Object.assign(document.createElement("a"), { href, download: this.file.name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      this.problem = describe(error, this.strings);
    }
  };
}
