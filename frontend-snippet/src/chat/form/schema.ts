/** Reading JSON Schema as Pydantic writes it. */

import type { Schema } from "../../events.js";
import { isRecord } from "../../format.js";
import { LongInteger } from "../../json.js";

/** Follows a `$ref`. A model's own title is its class's name, so a field's title goes before it. */
export function resolve(schema: Schema, root: Schema): Schema {
  const { $ref, allOf, ...own } = schema;
  const keys = $ref?.split("/").slice(1).map(decodeURIComponent);
  const target = keys?.reduce<unknown>((part, key) => (isRecord(part) ? part[key] : undefined), root) as Schema | undefined;
  const parts = [...(target ? [target] : []), ...(allOf ?? [])];
  return Object.assign({}, ...parts.map((part) => resolve(part, root)), own);
}

/** The kinds of value that a schema allows, each with one `type` at most. */
export function branchesOf(schema: Schema, root: Schema): Schema[] {
  const { anyOf, oneOf, ...shared } = resolve(schema, root);
  const options = anyOf ?? oneOf;
  if (options) return options.flatMap((option) => branchesOf(option, root)).map((branch) => ({ ...shared, ...branch }));
  if (Array.isArray(shared.type) && !shared.enum) return shared.type.map((type) => ({ ...shared, type }));
  return [shared.properties ? { type: "object", ...shared } : shared];
}

/** Its values, if they can be listed. */
export function optionsOf(schema: Schema): unknown[] | undefined {
  return schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : undefined);
}

export function isSecret(schema: Schema): boolean {
  return schema.format === "password" || !!schema.writeOnly;
}

export function isNumeric(schema: Schema): boolean {
  return schema.type === "number" || schema.type === "integer";
}

export function typeOf(value: unknown): string {
  if (value instanceof LongInteger) return "number";
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

export function isSame(one: unknown, other: unknown): boolean {
  return JSON.stringify(one) === JSON.stringify(other);
}

/** Whether a value is of this branch's kind. Whether it is valid is for the server to say. */
function isOfKind(value: unknown, schema: Schema): boolean {
  const options = optionsOf(schema);
  if (options) return options.some((option) => isSame(option, value));
  if (typeOf(value) !== (isNumeric(schema) ? "number" : schema.type)) return false;
  if (!isRecord(value) || !schema.properties) return true;
  const hasOtherTag = ([key, field]: [string, Schema]) => key in value && ("const" in field || field.enum) && !isOfKind(value[key], field);
  return !Object.entries(schema.properties).some(hasOtherTag);
}

/** The index of the branch that a value belongs to, or -1. Of several models, the one whose fields it has. */
export function branchFor(value: unknown, branches: Schema[]): number {
  const keys = isRecord(value) ? Object.keys(value) : [];
  const distance = (branch: Schema) => {
    const fields = Object.keys(branch.properties ?? {});
    const strangers = keys.filter((key) => !fields.includes(key));
    return isOfKind(value, branch) ? strangers.length + fields.length / 1000 : Infinity;
  };
  const distances = branches.map(distance);
  const least = Math.min(...distances);
  return least === Infinity ? -1 : distances.indexOf(least);
}

/** Pydantic doesn't check defaults, so a blank one may break its own field's limits. */
export function isPlaceholder(value: unknown, schema: Schema): boolean {
  if (value === "") return !!(schema.minLength || schema.pattern || schema.format);
  if (Array.isArray(value)) return value.length < (schema.minItems ?? 0);
  if (typeof value === "number") return value < (schema.minimum ?? value) || value <= (schema.exclusiveMinimum ?? -Infinity);
  return value === null && schema.type !== "null" && !schema.enum?.includes(null);
}

/** A schema for values like this one. */
export function schemaOf(value: unknown): Schema {
  if (value === null) return { type: ["string", "null"] };
  if (Array.isArray(value)) {
    const [first = {}, ...others] = value.map(schemaOf);
    return { type: "array", items: others.every((other) => isSame(other, first)) ? first : {} };
  }
  if (!isRecord(value) || !Object.keys(value).length) return { type: typeOf(value) };
  return { type: "object", properties: Object.fromEntries(Object.entries(value).map(([key, item]) => [key, schemaOf(item)])) };
}
