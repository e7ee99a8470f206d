/** What all of a form's fields have in common. */

import { html, nothing, type TemplateResult } from "lit";

import type { FieldError, Schema } from "../../events.js";
import type { Strings } from "../strings.js";

export type Path = FieldError["path"];

export interface Problem extends FieldError {
  /** The schema refuses the value too, so it is safe to ask the server what else is wrong. */
  breaksSchema?: boolean;
}

/** A field that is left alone reads as exactly the value that it was given. */
export interface Field {
  /** `undefined` leaves the value out. Text that can't be read is given as it is, with a problem. */
  read(path: Path, reading: Reading): unknown;
  render(place: Place): unknown;
}

export interface Reading {
  problems: Problem[];
  omitsSecrets?: boolean;
  /** Where the answer has a dictionary's key, the form has a row. Outer ones come last. */
  rows?: { inAnswer: Path; inForm: Path }[];
}

/** Where a field stands in its form. */
export interface Place {
  path: Path;
  label: string;
  description?: string;
  isRequired?: boolean;
}

/** The form, as its fields see it. */
export interface Form {
  readonly strings: Strings;
  readonly root: Schema;
  fieldFor(schema: Schema, given: unknown, isRequired?: boolean): Field;
  /** For an element that belongs to the field at this path. */
  idOf(path: Path): string;
  errorAt(path: Path): string | undefined;
  /** With `focus`, the field there gets the focus once it is drawn. */
  onChange(path: Path, focus?: Path): void;
}

/** What ties a control to its label, its hint and its error. */
export interface Links {
  id: string;
  notes: string;
  isInvalid: boolean;
}

function notesFor(form: Form, { path, description }: Place, schema: Schema) {
  const id = form.idOf(path);
  const error = form.errorAt(path);
  const hint = [description, form.strings.limits(schema)].filter(Boolean).join(" ");
  return {
    links: { id, notes: `${id}-hint ${id}-error`, isInvalid: !!error },
    hint: html`<small id="${id}-hint" dir="auto" ?hidden=${!hint}>${hint}</small>`,
    error: html`<p class="problem" id="${id}-error" dir="auto" ?hidden=${!error}>${error}</p>`,
  };
}

export function labelled(form: Form, place: Place, schema: Schema, control: (links: Links) => TemplateResult) {
  const { links, hint, error } = notesFor(form, place, schema);
  return html`<div class="field">
    <label for=${links.id} class=${place.isRequired ? "required" : nothing}>${place.label}</label>${hint}${control(links)}${error}
  </div>`;
}

export function grouped(form: Form, place: Place, schema: Schema, content: unknown) {
  const { links, hint, error } = notesFor(form, place, schema);
  return html`<fieldset id=${links.id} class=${links.isInvalid ? "invalid" : nothing} tabindex="-1" aria-describedby=${links.notes}>
    ${place.label ? html`<legend>${place.label}</legend>` : nothing}${hint}${error}${content}
  </fieldset>`;
}
