/** Fields that hold other fields. */

import { html, nothing } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { repeat } from "lit/directives/repeat.js";

import type { Schema } from "../../events.js";
import { humanize } from "../../format.js";
import { icon } from "../../icons.js";
import { select } from "./chosen.js";
import { type Field, type Form, grouped, type Path, type Place, type Reading } from "./field.js";
import { resolve, schemaOf } from "./schema.js";

function addButton(form: Form, { label }: Place, add: () => void) {
  const { strings } = form;
  return html`<button type="button" class="add" aria-label=${strings.addTo(label)} @click=${add}>${icon("plus")}${strings.add}</button>`;
}

function removable(form: Form, label: string, content: unknown, remove: () => void) {
  return html`<div class="removable">
    <div>${content}</div>
    <button type="button" class="quiet round" aria-label=${form.strings.remove(label)} @click=${remove}>${icon("remove")}</button>
  </div>`;
}

/** A model's fields. What it was given and has no field for is kept. */
export class ObjectField implements Field {
  readonly #members: { key: string; schema: Schema; field: Field; isRequired: boolean }[];

  constructor(
    private readonly form: Form,
    { properties = {}, required = [] }: Schema,
    private readonly given: Record<string, unknown> = {},
  ) {
    this.#members = Object.entries(properties).map(([key, schema]) => {
      const isRequired = required.includes(key);
      return { key, schema, isRequired, field: form.fieldFor(schema, Object.hasOwn(given, key) ? given[key] : undefined, isRequired) };
    });
  }

  read(path: Path, reading: Reading): unknown {
    return { ...this.given, ...Object.fromEntries(this.#members.map(({ key, field }) => [key, field.read([...path, key], reading)])) };
  }

  render(place: Place): unknown {
    const members = this.#members.map(({ key, schema, field, isRequired }) => {
      const { description } = resolve(schema, this.form.root);
      return field.render({ path: [...place.path, key], label: schema.title ?? humanize(key), description, isRequired });
    });
    return grouped(this.form, place, {}, members);
  }
}

/** A list, or with `prefixItems` a tuple. */
export class ListField implements Field {
  #items: Field[];
  #whenEmpty: unknown[] | null | undefined;

  constructor(
    private readonly form: Form,
    private readonly schema: Schema,
    private readonly given: unknown[] | null | undefined,
    private readonly isNullable: boolean,
  ) {
    const values = given ?? schema.prefixItems?.map(() => undefined) ?? [];
    this.#items = values.map((value, index) => form.fieldFor(schema.prefixItems?.[index] ?? schema.items ?? {}, value, true));
    this.#whenEmpty = given;
  }

  read(path: Path, reading: Reading): unknown {
    // A blank row keeps its place, so that errors find theirs.
    const blankOr = (value: unknown) => (value === undefined ? "" : value);
    return this.#items.length ? this.#items.map((item, index) => blankOr(item.read([...path, index], reading))) : this.#whenEmpty;
  }

  render(place: Place): unknown {
    const { form, schema } = this;
    const row = (item: Field, index: number) => {
      const label = `${place.label} ${index + 1}`;
      const view = item.render({ path: [...place.path, index], label });
      return schema.prefixItems ? view : removable(form, label, view, () => this.#remove(item, place.path));
    };
    const isFull = schema.prefixItems || this.#items.length >= (schema.maxItems ?? Infinity);
    const add = isFull ? nothing : addButton(form, place, () => this.#add(place.path));
    return grouped(form, place, schema.prefixItems ? {} : schema, [repeat(this.#items, (item) => item, row), add]);
  }

  #add(path: Path): void {
    const { items = {} } = this.schema;
    const like = Object.keys(items).length ? items : schemaOf(this.given?.at(-1) ?? "");
    this.#items = [...this.#items, this.form.fieldFor(like, undefined, true)];
    this.form.onChange(path, [...path, this.#items.length - 1]);
  }

  #remove(item: Field, path: Path): void {
    this.#items = this.#items.filter((other) => other !== item);
    this.#whenEmpty = this.isNullable ? null : [];
    this.form.onChange(path, path);
  }
}

/** A dictionary, as a list of names with their values. */
export class MapField implements Field {
  readonly #rows: ListField;

  constructor(
    private readonly form: Form,
    { additionalProperties }: Schema,
    given: Record<string, unknown> | null | undefined,
    isNullable: boolean,
  ) {
    const value = { ...(typeof additionalProperties === "object" && additionalProperties), title: form.strings.value };
    const items = { properties: { name: { type: "string", title: form.strings.name }, value }, required: ["name", "value"] };
    const rows = given && Object.entries(given).map(([name, value]) => ({ name, value }));
    this.#rows = new ListField(form, { items }, rows, isNullable);
  }

  read(path: Path, reading: Reading): unknown {
    const rows = this.#rows.read(path, reading) as { name?: string; value?: unknown }[] | null | undefined;
    if (!rows) return rows;
    const { required, nameTaken } = this.form.strings;
    const names = new Set<string | undefined>();
    rows.forEach(({ name, value }, index) => {
      const refuse = (key: string, message: string) => reading.problems.push({ path: [...path, index, key], message });
      if (name === undefined || names.has(name)) refuse("name", name === undefined ? required : nameTaken);
      if (value === undefined) refuse("value", required);
      names.add(name);
      reading.rows?.push({ inAnswer: [...path, name ?? ""], inForm: [...path, index, "value"] });
    });
    return Object.fromEntries(rows.map(({ name = "", value = "" }) => [name, value]));
  }

  render(place: Place): unknown {
    return this.#rows.render(place);
  }
}

/** A group that may be left out. It is made only when asked for, since a model may hold itself. */
export class OptionalField implements Field {
  #field: Field | undefined;
  readonly #absent: null | undefined;

  constructor(
    private readonly form: Form,
    private readonly make: (given?: unknown) => Field,
    given: unknown,
    isNullable: boolean,
  ) {
    if (given) this.#field = make(given);
    this.#absent = isNullable && given !== undefined ? null : undefined;
  }

  read(path: Path, reading: Reading): unknown {
    return this.#field ? this.#field.read(path, reading) : this.#absent;
  }

  render(place: Place): unknown {
    const set = (field?: Field) => {
      this.#field = field;
      this.form.onChange(place.path, place.path);
    };
    if (this.#field) return removable(this.form, place.label, this.#field.render(place), () => set());
    return grouped(this.form, place, {}, addButton(this.form, place, () => set(this.make())));
  }
}

/** Values of several kinds: first the kind is chosen, and then its field is filled in. */
export class UnionField implements Field {
  readonly #fields = new Map<number, Field>();
  #absent: null | undefined;

  constructor(
    private readonly form: Form,
    private readonly branches: Schema[],
    private chosen: number,
    given: unknown,
    private readonly isNullable: boolean,
  ) {
    if (chosen >= 0) this.#fields.set(chosen, form.fieldFor(branches[chosen]!, given, true));
    this.#absent = given === undefined ? undefined : null;
  }

  read(path: Path, reading: Reading): unknown {
    const field = this.#fields.get(this.chosen);
    if (!field) return this.#absent;
    const value = field.read(path, reading);
    if (value === undefined) reading.problems.push({ path, message: this.form.strings.required });
    return value;
  }

  render(place: Place): unknown {
    const { form, branches, chosen } = this;
    const names = branches.map(({ title, format, type, properties }) =>
      properties && title ? humanize(title) : form.strings.kind(format ?? String(type)),
    );
    const choose = (index: number) => {
      this.chosen = index;
      if (index >= 0 && !this.#fields.has(index)) this.#fields.set(index, form.fieldFor(branches[index]!, undefined, true));
      form.onChange(place.path);
    };
    const field = this.#fields.get(chosen);
    const path = field ? [...place.path, "#kind"] : place.path;
    return html`${select(form, { ...place, path }, names, chosen, this.isNullable, choose)}
      ${keyed(field, field?.render({ path: place.path, label: `${place.label}: ${names[chosen]}` }))}`;
  }
}
