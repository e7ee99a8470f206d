/** What was typed and not sent, kept in this tab across a reload, for its own user alone. */

import type { Chat } from "../client.js";
import { parseJson } from "../json.js";

/** A page may be denied storage, or have used it up. Then there are no drafts. */
function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

/** Those of one user in one conversation. Until the server has said who that is, there are none. */
export class Drafts {
  readonly #prefix: string | undefined;

  constructor(chat: Chat, viewer = chat.getSnapshot().viewer) {
    this.#prefix = viewer && `thinkwire:${viewer}:${chat.address}:`;
  }

  load<Value = unknown>(key: string): Value | undefined {
    const stored = this.#prefix && withStorage((storage) => storage.getItem(this.#prefix + key));
    return stored ? parseJson<Value>(stored) ?? undefined : undefined;
  }

  /** `undefined` forgets it. */
  save(key: string, value: unknown): void {
    const name = this.#prefix && this.#prefix + key;
    if (name) withStorage((storage) => (value === undefined ? storage.removeItem(name) : storage.setItem(name, JSON.stringify(value))));
  }

  clear(): void {
    withStorage((storage) => {
      for (const name of Object.keys(storage)) if (this.#prefix && name.startsWith(this.#prefix)) storage.removeItem(name);
    });
  }
}
