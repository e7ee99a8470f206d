/** Fields whose values are chosen from a list. */

import { html, nothing } from "lit";

import type { Schema } from "../../events.js";
import { inline } from "../../format.js";
import type { Strings } from "../strings.js";
import { type Field, type Form, grouped, labelled, type Place } from "./field.js";
import { isSame } from "./schema.js";

export function nameOf(option: unknown, strings: Strings): string {
  return typeof option === "boolean" ? (option ? strings.yes : strings.no) : inline(option);
}

/** With `chosen` at -1, or with `mayBeBlank`, the first option is a blank one. */
export function select(form: Form, place: Place, names: string[], chosen: number, mayBeBlank: boolean, choose: (index: number) => void) {
  const onChange = ({ target }: Event) => choose(Number((target as HTMLSelectElement).value));
  return labelled(form, place, {}, ({ id, notes, isInvalid }) =>
    html`<select id=${id} aria-describedby=${notes} aria-invalid=${isInvalid} aria-required=${!!place.isRequired} @change=${onChange}>
      ${mayBeBlank || chosen < 0 ? html`<option value="-1" .selected=${chosen < 0}></option>` : nothing}
      ${names.map((name, index) => html`<option value=${index} .selected=${index === chosen}>${name}</option>`)}
    </select>`,
  );
}

export class OneOfField implements Field {
  /** What a blank means, if the field may be left blank. */
  readonly #blank: { value: null | undefined } | undefined;

  constructor(
    private readonly form: Form,
    private readonly options: unknown[],
    private value: unknown,
    isNullable: boolean,
  ) {
    this.#blank = isNullable ? { value: null } : value === undefined ? { value: undefined } : undefined;
  }

  read(): unknown {
    return this.value;
  }

  render(place: Place): unknown {
    const { form, options } = this;
    const choose = (value: unknown) => {
      this.value = value;
      form.onChange(place.path);
    };
    if (!this.#blank && typeof this.value === "boolean" && isSame(options, [true, false])) {
      const onChange = ({ target }: Event) => choose((target as HTMLInputElement).checked);
      const box = labelled(form, { ...place, isRequired: false }, {}, ({ id, notes, isInvalid }) =>
        html`<input id=${id} type="checkbox" aria-describedby=${notes} aria-invalid=${isInvalid} .checked=${!!this.value} @change=${onChange} />`,
      );
      return html`<div class="switch">${box}</div>`;
    }
    const names = options.map((option) => nameOf(option, form.strings));
    const chosen = options.findIndex((option) => isSame(option, this.value));
    return select(form, place, names, chosen, !!this.#blank, (index) => choose(index < 0 ? this.#blank?.value : options[index]));
  }
}

export class SomeOfField implements Field {
  constructor(
    private readonly form: Form,
    private readonly schema: Schema,
    private readonly options: unknown[],
    private value: unknown[] | null | undefined,
    private readonly isNullable: boolean,
  ) {}

  read(): unknown {
    return this.value;
  }

  render(place: Place): unknown {
    const box = (option: unknown) => {
      const chosen = this.value ?? [];
      const others = chosen.filter((item) => !isSame(item, option));
      const isChosen = others.length < chosen.length;
      const toggle = () => {
        this.value = !isChosen ? [...others, option] : this.isNullable && !others.length ? null : others;
        this.form.onChange(place.path);
      };
      return html`<label class="check"><input type="checkbox" .checked=${isChosen} @change=${toggle} />${nameOf(option, this.form.strings)}</label>`;
    };
    return grouped(this.form, place, this.schema, this.options.map(box));
  }
}
