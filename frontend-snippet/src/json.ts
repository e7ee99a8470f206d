/** JSON in which a long integer, such as a 64-bit id, keeps its digits. */

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/** An integer that a `number` would round. `String` and `JSON.stringify` both give its digits. */
export class LongInteger {
  constructor(readonly digits: string) {}

  toString(): string {
    return this.digits;
  }

  toJSON(): unknown {
    return rawJSON ? rawJSON(this.digits) : Number(this.digits);
  }
}

export function integer(digits: string): number | LongInteger {
  return Number.isSafeInteger(Number(digits)) ? Number(digits) : new LongInteger(digits);
}

function keepDigits(_key: string, value: unknown, { source = "" } = {}): unknown {
  return /^-?\d{16,}$/.test(source) ? integer(source) : value;
}

export function parseJson<Value>(text: string): Value {
  // A reviver makes parsing several times slower.
  return JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);
}

/** An old browser can't keep the digits, and must not send another number in their place. */
export function encodeJson(value: unknown): string {
  return JSON.stringify(value, (_key, item: unknown) => {
    if (rawJSON || !Number.isInteger(item) || Number.isSafeInteger(item)) return item;
    throw new RangeError("This browser is too old to send so long a number exactly.");
  });
}
