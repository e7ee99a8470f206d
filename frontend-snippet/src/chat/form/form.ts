/** A form for a JSON Schema. The server has the last word on what is valid. */

import { html, LitElement, nothing } from "lit";

import type { FieldError, Schema } from "../../events.js";
import { humanize } from "../../format.js";
import { randomId } from "../../http.js";
import type { Drafts } from "../drafts.js";
import type { Strings } from "../strings.js";
import { submitOnEnter } from "../submitting.js";
import { chooseField } from "./choose-field.js";
import type { Field, Form, Path, Problem, Reading } from "./field.js";
import { isSame } from "./schema.js";

function isUnder(path: Path, start: Path): boolean {
  return isSame(path.slice(0, start.length), start);
}

export class FormElement extends LitElement implements Form {
  static override properties = { strings: {}, buttons: {}, shownErrors: { state: true } };

  declare strings: Strings;
  declare root: Schema;
  /** The value that it starts with. */
  declare given: unknown;
  /** Those that it starts with. */
  declare errors: FieldError[] | undefined;
  /** What is typed is kept under this key across a reload. */
  declare drafts: Drafts;
  declare draftKey: string;
  /** It approves something. No server checks its values against `root`, and Enter doesn't submit it. */
  declare isEdit: boolean;
  declare buttons: unknown;
  /** Gives the errors that the server found. */
  declare send: (value: unknown) => Promise<FieldError[]>;
  private shownErrors: FieldError[] = [];
  #field!: Field;
  #unplaced = new Set<FieldError>();
  readonly #id = randomId();

  protected override createRenderRoot() {
    return this;
  }

  fieldFor(schema: Schema, given: unknown, isRequired = false): Field {
    return chooseField(this, schema, given, isRequired);
  }

  idOf(path: Path): string {
    return `f${this.#id}${encodeURIComponent(JSON.stringify(path))}`;
  }

  errorAt(path: Path): string | undefined {
    const error = this.shownErrors.find((error) => isSame(error.path, path));
    if (error) this.#unplaced.delete(error);
    return error?.message;
  }

  onChange(path: Path, focus?: Path): void {
    this.shownErrors = this.shownErrors.filter((error) => !isUnder(error.path, path));
    this.drafts.save(this.draftKey, this.#field.read([], { problems: [], omitsSecrets: true }));
    if (focus) void this.#focusIn(`[id="${this.idOf(focus)}"]`);
  }

  /** The first field that is wrong, or else the first field. */
  override focus(): void {
    void this.#focusIn(this.shownErrors.length ? '[aria-invalid="true"], .invalid, .unplaced' : "fieldset, .field");
  }

  async #focusIn(selector: string): Promise<void> {
    await this.updateComplete;
    const part = this.querySelector<HTMLElement>(selector);
    const control = part?.querySelector<HTMLElement>("input, textarea, select, .add") ?? part;
    control?.focus({ preventScroll: true });
    (control?.closest(".field") ?? part)?.scrollIntoView({ block: "nearest" });
  }

  protected override willUpdate(): void {
    if (this.hasUpdated) return;
    this.#field = this.fieldFor(this.root, this.drafts.load(this.draftKey) ?? this.given, true);
    this.shownErrors = this.#located(this.errors ?? []);
  }

  /** The server's errors, with the paths of their fields. */
  #located(errors: FieldError[]): FieldError[] {
    const rows: Reading["rows"] = [];
    this.#field.read([], { problems: [], rows });
    const locate = (path: Path) =>
      rows.reduceRight((path, { inAnswer, inForm }) => (isUnder(path, inAnswer) ? [...inForm, ...path.slice(inAnswer.length)] : path), path);
    return errors.map(({ path, message }) => ({ path: locate(path), message }));
  }

  override render() {
    this.#unplaced = new Set(this.shownErrors);
    const fields = this.#field.render({ path: [], label: this.root.properties ? "" : this.strings.yourAnswer });
    const unplaced = [...this.#unplaced].map(({ path, message }) =>
      html`<p class="problem unplaced" tabindex="-1">${path.length ? `${humanize(path.join(" "))}: ` : nothing}${message}</p>`,
    );
    return html`<form class="fields" novalidate @submit=${this.#submit} @keydown=${this.#onKey}>
      ${fields}${unplaced}
      <div class="actions">${this.buttons}</div>
    </form>`;
  }

  #onKey = (event: KeyboardEvent): void => {
    const { target, key } = event;
    if (this.isEdit && key === "Enter" && target instanceof HTMLInputElement) event.preventDefault();
    if (!this.isEdit && target instanceof HTMLTextAreaElement && !target.value.includes("\n")) submitOnEnter(event);
  };

  #submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    const problems: Problem[] = [];
    const value = this.#field.read([], { problems });
    if (value === undefined || value === null) problems.push({ path: [], message: this.strings.required });
    const isSafeToSend = problems.every(({ breaksSchema }) => breaksSchema && !this.isEdit);
    const refused = isSafeToSend ? this.#located(await this.send(value)) : [];
    this.shownErrors = [...problems, ...refused.filter(({ path }) => !problems.some((problem) => isSame(problem.path, path)))];
    if (this.shownErrors.length) this.focus();
  };
}
