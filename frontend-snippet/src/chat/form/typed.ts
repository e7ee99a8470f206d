/** Fields that are typed into: text, numbers, dates and times. */

import { html, nothing } from "lit";
import { live } from "lit/directives/live.js";

import type { Schema } from "../../events.js";
import { integer } from "../../json.js";
import { type Field, type Form, labelled, type Path, type Place, type Reading } from "./field.js";
import { readNumber } from "./numbers.js";
import { isNumeric, isSecret } from "./schema.js";

const PICKERS: Record<string, string> = { date: "date", time: "time", "date-time": "datetime-local" };
const KEYBOARDS: Record<string, string> = { email: "email", uri: "url" };
/** Stands for a value that the server has kept. */
const MASK = "[masked]";
const ZONE = /(Z|[+-]\d\d:\d\d)$/i;
/** A `number` keeps this many digits of any decimal. */
const SAFE_DIGITS = 15;

export class TypedField implements Field {
  readonly #form: Form;
  readonly #given: unknown;
  readonly #isNullable: boolean;
  /** The branch for text, and the one for numbers. A `Decimal` has both. */
  readonly #asText: Schema | undefined;
  readonly #asNumber: Schema | undefined;
  readonly #picker: string | undefined;
  readonly #initialText: string;
  #text: string;
  #isHalfPicked = false;

  constructor(form: Form, branches: Schema[], given: unknown, isNullable: boolean) {
    this.#form = form;
    this.#given = given;
    this.#isNullable = isNullable;
    this.#asText = branches.find((branch) => !isNumeric(branch));
    this.#asNumber = branches.find(({ type }) => type === "number") ?? branches.find(isNumeric);
    this.#picker = PICKERS[this.#asText?.format ?? ""];
    const text = String(given ?? "").replace(/\r\n?/g, "\n");
    this.#text = this.#initialText = this.#picker ? forPicker(text, this.#picker) : text;
  }

  get #schema(): Schema {
    return this.#asNumber ?? this.#asText!;
  }

  read(path: Path, reading: Reading): unknown {
    const text = this.#text;
    const given = this.#given;
    if (reading.omitsSecrets && isSecret(this.#schema)) return undefined;
    if (this.#isHalfPicked) reading.problems.push({ path, message: this.#form.strings.unfinished });
    const isUnreadDraft = typeof given === "string" && given !== MASK && !this.#asText;
    if (text === this.#initialText && !isUnreadDraft) return given;
    if (this.#isNullable && !text.trim()) return null;
    if (this.#asNumber) return given === undefined && !text.trim() ? undefined : this.#number(path, reading);
    if (this.#picker) return text && fromPicker(text, this.#picker, given);
    if (this.#schema.format && !isSecret(this.#schema)) return text.trim();
    return String(given).includes("\r\n") ? text.replaceAll("\n", "\r\n") : text;
  }

  #number(path: Path, { problems }: Reading): unknown {
    const text = this.#text;
    const read = readNumber(text, this.#asNumber!.type === "integer");
    if ("problem" in read) {
      const mayBeText = this.#asText && read.problem === "notANumber";
      if (!mayBeText) problems.push({ path, message: this.#form.strings[read.problem], breaksSchema: !this.#asText });
      return text;
    }
    const isWhole = /^-?\d+$/.test(read.digits);
    if (this.#asText) {
      // "007" and "555 0100" are codes, where a whole number or text will do.
      if (this.#asNumber!.type === "integer" && (!isWhole || read.digits !== text.trim())) return text;
      if (!isWhole && read.digits.replace(/\D/g, "").length > SAFE_DIGITS) return read.digits;
    }
    return isWhole ? integer(read.digits) : Number(read.digits);
  }

  render(place: Place): unknown {
    const onInput = ({ target }: Event) => {
      const { value, validity } = target as HTMLInputElement;
      if (value === this.#text && validity.badInput === this.#isHalfPicked) return;
      this.#text = value;
      this.#isHalfPicked = validity.badInput;
      this.#form.onChange(place.path);
    };
    const schema = this.#schema;
    const type = isSecret(schema) ? "password" : this.#picker;
    // A phone's number pad has no minus.
    const isUnsigned = !this.#asText && (schema.minimum ?? schema.exclusiveMinimum ?? -1) >= 0;
    const keyboard = isUnsigned ? "decimal" : KEYBOARDS[schema.format ?? ""];
    const hasSeconds = /:\d\d:\d\d/.test(this.#initialText);
    const isOneLine = (type || this.#asNumber || schema.format) && !this.#initialText.includes("\n");
    // A picker that is half filled in sends no `input`.
    return labelled(this.#form, place, schema, ({ id, notes, isInvalid }) =>
      isOneLine
        ? html`<input id=${id} type=${type ?? "text"} inputmode=${keyboard ?? nothing} step=${hasSeconds ? 1 : nothing}
            autocomplete="off" aria-describedby=${notes} aria-invalid=${isInvalid} aria-required=${!!place.isRequired}
            .value=${live(this.#text)} @input=${onInput} @keyup=${this.#picker && onInput} />`
        : html`<textarea id=${id} rows="1" dir="auto" aria-describedby=${notes} aria-invalid=${isInvalid}
            aria-required=${!!place.isRequired} .value=${live(this.#text)} @input=${onInput}></textarea>`,
    );
  }
}

/** A picker shows local time, with no zone, and no seconds if there are none. */
function forPicker(text: string, picker: string): string {
  const moment = new Date(text);
  const isZoned = picker === "datetime-local" && ZONE.test(text) && !Number.isNaN(moment.getTime());
  const local = isZoned ? new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000).toISOString() : text;
  return local.replace(ZONE, "").replace(/\.\d+$/, "").replace(/(\d\d:\d\d):00$/, "$1");
}

/** A moment gets the user's own zone, unless it stands in for one that had none. */
function fromPicker(text: string, picker: string, given: unknown): string {
  if (picker === "date") return text;
  const withSeconds = /:\d\d:\d\d/.test(text) ? text : `${text}:00`;
  const givenZone = typeof given === "string" && given ? (ZONE.exec(given)?.[0] ?? "") : undefined;
  if (picker === "time" || givenZone === "") return withSeconds + (givenZone ?? "");
  const minutesWest = new Date(text).getTimezoneOffset();
  return withSeconds + (minutesWest > 0 ? "-" : "+") + new Date(Math.abs(minutesWest) * 60_000).toISOString().slice(11, 16);
}
