/** Form fields for a JSON Schema. The server has the last word on what is valid. */

import { html, nothing, type TemplateResult } from "lit";
import { ifDefined } from "lit/directives/if-defined.js";

import type { Schema } from "../events.js";
import { block, humanize, inline } from "../format.js";
import type { Strings } from "./strings.js";
import { submitOnEnter } from "./submitting.js";

const INPUT_TYPES: Record<string, string> = { email: "email", date: "date", uri: "url", password: "password" };

export interface Field {
  view: TemplateResult;
  /** The value, or `undefined` if it was left empty. Throws if it can't be read. */
  read(form: FormData): unknown;
}

/** Follows a `$ref`, and takes the real half of an optional value, as Pydantic writes them. */
function resolve(schema: Schema, root: Schema): Schema {
  const [only, ...others] = schema.anyOf?.filter((option) => option.type !== "null") ?? [];
  const chosen = only && !others.length ? { ...only, ...schema } : schema;
  return { ...root.$defs?.[chosen.$ref?.split("/").pop() ?? ""], title: undefined, ...chosen };
}

function field(name: string, label: string, schema: Schema, required: boolean, root: Schema, strings: Strings): Field {
  const type = [schema.type].flat().find((type) => type !== "null");
  const initial: unknown = schema.default ?? undefined;
  const hint = schema.description ? html`<small>${schema.description}</small>` : nothing;
  const labelled = (control: TemplateResult) => html`<label><span>${label}</span>${hint}${control}</label>`;
  const parsing = (parse: (text: string) => unknown) => (form: FormData) => {
    const text = String(form.get(name) ?? "");
    return text === "" && initial !== "" ? undefined : parse(text);
  };
  const many = type === "array" ? resolve(schema.items ?? {}, root).enum : undefined;

  if (type === "boolean") {
    return {
      view: html`<label class="check"><input type="checkbox" name=${name} ?checked=${!!initial} />${label}</label>${hint}`,
      read: (form) => form.has(name),
    };
  }
  if (many) {
    const box = (option: unknown, index: number) => html`<label class="check">
      <input type="checkbox" name=${name} value=${index} ?checked=${Array.isArray(initial) && initial.includes(option)} />${inline(option)}
    </label>`;
    return {
      view: html`<fieldset><legend>${label}</legend>${hint}${many.map(box)}</fieldset>`,
      read: (form) => form.getAll(name).map((index) => many[Number(index)]),
    };
  }
  if (schema.enum) {
    const option = (value: unknown, index: number) =>
      html`<option value=${index} ?selected=${value === initial}>${inline(value)}</option>`;
    return {
      view: labelled(html`<select name=${name} ?required=${required}><option></option>${schema.enum.map(option)}</select>`),
      read: parsing((index) => schema.enum![Number(index)]),
    };
  }
  const inputType = type === "integer" || type === "number" ? "number" : INPUT_TYPES[schema.format ?? ""];
  if (inputType) {
    return {
      view: labelled(html`<input name=${name} type=${inputType} value=${inline(initial)} ?required=${required}
        step=${type === "number" ? "any" : 1} min=${ifDefined(schema.minimum)} max=${ifDefined(schema.maximum)} />`),
      read: parsing(inputType === "number" ? Number : String),
    };
  }
  const text = initial === undefined ? "" : type === "string" ? block(initial) : JSON.stringify(initial, null, 2);
  return {
    view: labelled(html`<textarea name=${name} rows="1" dir="auto" .defaultValue=${text} ?required=${required}
      placeholder=${type === "string" ? "" : "JSON"} @keydown=${submitOnEnter}></textarea>`),
    read: parsing((typed) => {
      // A text area normalizes line ends, which must not alter a value that was left alone.
      if (initial !== undefined && typed === text.replace(/\r\n?/g, "\n")) return initial;
      try {
        return type === "string" ? typed : JSON.parse(typed);
      } catch {
        throw new SyntaxError(`${label}: ${strings.notJson}`);
      }
    }),
  };
}

export function formFor(root: Schema, strings: Strings): Field {
  const { properties, required } = resolve(root, root);
  if (!properties) return field("answer", strings.yourAnswer, resolve(root, root), true, root, strings);
  const fields = Object.entries(properties).map(([key, property], index) => {
    const schema = resolve(property, root);
    const needed = required?.includes(key) ?? false;
    return { key, ...field(`field${index}`, schema.title ?? humanize(key), schema, needed, root, strings) };
  });
  return {
    view: html`${fields.map(({ view }) => view)}`,
    read: (form) => Object.fromEntries(fields.map(({ key, read }) => [key, read(form)])),
  };
}

/** A schema whose form starts out with these arguments in it. */
export function schemaOf(args: Record<string, unknown>): Schema {
  const property = (value: unknown): Schema => ({ type: typeof value, default: value });
  return { properties: Object.fromEntries(Object.entries(args).map(([key, value]) => [key, property(value)])) };
}
