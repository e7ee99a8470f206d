/** Which field a schema gets. */

import { nothing } from "lit";

import type { Schema } from "../../events.js";
import { OneOfField, SomeOfField } from "./chosen.js";
import type { Field, Form } from "./field.js";
import { ListField, MapField, ObjectField, OptionalField, UnionField } from "./groups.js";
import { branchesOf, branchFor, isNumeric, isPlaceholder, isSame, isSecret, optionsOf, resolve, schemaOf } from "./schema.js";
import { TypedField } from "./typed.js";

type Fields = Record<string, unknown>;

/** How Pydantic writes a secret in a default. */
const STARS = "**********";

export function chooseField(form: Form, schema: Schema, initial: unknown, isRequired: boolean): Field {
  const branches = branchesOf(schema, form.root).map((branch) => ({ ...branch, default: undefined }));
  const byDefault = initial === undefined ? resolve(schema, form.root).default : undefined;
  const given = initial === undefined ? byDefault : initial;
  const isHidden = given === STARS && branches.some(isSecret);
  const field = fieldOfKind(form, branches, isHidden ? undefined : given, isRequired);
  const isUnfitToSend = JSON.stringify(byDefault)?.includes(STARS) || branches.every((branch) => isPlaceholder(byDefault, branch));
  return isUnfitToSend ? leftOutUnlessChanged(field) : field;
}

/** The agent then takes its own default. */
function leftOutUnlessChanged(field: Field): Field {
  const initial = field.read([], { problems: [] });
  return {
    render: (place) => field.render(place),
    read(path, reading) {
      const value = field.read(path, reading);
      return isSame(value, initial) ? undefined : value;
    },
  };
}

function fieldOfKind(form: Form, all: Schema[], initial: unknown, isRequired: boolean): Field {
  const isNullable = all.some((branch) => branch.type === "null" || branch.enum?.includes(null));
  const branches = all.filter(({ type }) => type !== "null");
  const given = initial === undefined && isNullable && isRequired ? null : initial;
  const isEmpty = given === undefined || given === null;

  const options = listed(branches);
  if (options && options.length <= 1 && !isNullable && (isRequired || !isEmpty)) return fixed(given ?? options[0]);
  if (options) return new OneOfField(form, options, given, isNullable);
  if (branches.some(({ type }) => !type)) return chooseField(form, schemaOf(given === undefined ? "" : given), given, isRequired);

  const chosen = branchFor(given, branches);
  const isTyped = areTyped(branches);
  const fits = isEmpty || chosen >= 0 || (isTyped && typeof given === "string");
  if (!fits) return chooseField(form, schemaOf(given), given, isRequired);
  if (isTyped) return new TypedField(form, branches, given, isNullable);
  if (branches.length > 1) return new UnionField(form, branches, chosen, given, isNullable);
  return groupFor(form, branches[0]!, given, isRequired, isNullable);
}

function groupFor(form: Form, schema: Schema, given: unknown, isRequired: boolean, isNullable: boolean): Field {
  if (schema.properties || schema.prefixItems) {
    const make = (value?: unknown) =>
      schema.properties ? new ObjectField(form, schema, value as Fields) : new ListField(form, schema, value as unknown[], false);
    return isNullable || (!given && !isRequired) ? new OptionalField(form, make, given, isNullable) : make(given ?? undefined);
  }
  const startsEmpty = given === undefined && isRequired;
  if (schema.type === "object") return new MapField(form, schema, startsEmpty ? {} : (given as Fields), isNullable);
  const items = startsEmpty ? [] : (given as unknown[]);
  const kinds = branchesOf(schema.items ?? {}, form.root);
  const options = kinds.every((kind) => kind.enum) && listed(kinds);
  return options ? new SomeOfField(form, schema, options, items, isNullable) : new ListField(form, schema, items, isNullable);
}

function listed(branches: Schema[]): unknown[] | undefined {
  if (!branches.every(optionsOf)) return undefined;
  return branches.flatMap((branch) => optionsOf(branch)!).filter((option) => option !== null);
}

/** Whether one box will do for all of these. */
function areTyped(branches: Schema[]): boolean {
  const isPlain = (branch: Schema) => isNumeric(branch) || (branch.type === "string" && (branches.length === 1 || !branch.format));
  return branches.every(isPlain);
}

/** There is nothing to choose, as with the tag of a union's branch. */
function fixed(value: unknown): Field {
  return { read: () => value ?? null, render: () => nothing };
}
