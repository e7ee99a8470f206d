/** Numbers as people type them. */

/** Arabic, Persian, Devanagari, Bengali and Thai. NFKC takes care of full-width digits. */
const ZEROS = [0x660, 0x6f0, 0x966, 0x9e6, 0xe50];

function asciiDigit(digit: string): string {
  const values = ZEROS.map((zero) => digit.codePointAt(0)! - zero);
  return String(values.find((value) => value >= 0 && value < 10) ?? digit);
}

export type ReadNumber = { digits: string } | { problem: "notANumber" | "ambiguousNumber" };

/** `digits` is the number as JSON writes it. */
export function readNumber(typed: string, isWhole: boolean): ReadNumber {
  const text = typed
    .normalize("NFKC")
    .replace(/\p{Nd}/gu, asciiDigit)
    .replace(/[\s\p{Cf}'’٬]/gu, "")
    .replace("٫", ".")
    .replace(/^[−–]/, "-")
    .replace(/^\+/, "");
  // A thousand to some, and one to others.
  if (/^-?[1-9]\d{0,2},\d{3}$/.test(text) || (isWhole && /^-?[1-9]\d{0,2}\.\d{3}$/.test(text))) return { problem: "ambiguousNumber" };
  const parts = /^(-?)(\d*)(?:[.,](\d*))?(e[+-]?\d+)?$/i.exec(withoutGrouping(text));
  const [, sign, whole, fraction, exponent = ""] = parts ?? [];
  if (!whole && !fraction) return { problem: "notANumber" };
  const digits = `${sign}${whole!.replace(/^0+/, "") || "0"}${fraction ? `.${fraction}` : ""}${exponent}`;
  return Number.isFinite(Number(digits)) ? { digits } : { problem: "notANumber" };
}

/** A mark groups digits only if it comes twice, or before the other mark. */
function withoutGrouping(text: string): string {
  if (/^-?\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?$/.test(text) && /,.*[,.]/.test(text)) return text.replaceAll(",", "");
  if (/^-?\d{1,3}(\.\d{3})+(,\d+)?$/.test(text) && /\..*[,.]/.test(text)) return text.replaceAll(".", "");
  return text;
}
