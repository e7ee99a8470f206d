/** What was typed into a question, kept in this tab across a reload. */

import { parseJson } from "../json.js";

const PREFIX = "thinkwire:draft:";

/** A page may be denied storage, or have used it up. Then there are no drafts. */
function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

export const drafts = {
  load: (key: string): unknown => withStorage((storage) => parseJson(storage.getItem(PREFIX + key) ?? "null")) ?? undefined,
  save: (key: string, value: unknown) => withStorage((storage) => storage.setItem(PREFIX + key, JSON.stringify(value ?? null))),
  forget: (key: string) => withStorage((storage) => storage.removeItem(PREFIX + key)),
};
