import { Refused } from "../http.js";
import type { Strings } from "./strings.js";

/** Why a request failed, in plain words. */
export function describe(error: unknown, strings: Strings): string {
  if (error instanceof RangeError) return error.message;
  if (!(error instanceof Refused) || error.code === "http_error") return strings.offline;
  if (error.status === 401) return strings.unauthorized;
  return error.code === "channel_busy" ? strings.busy : error.message;
}

/** Enter sends, unless it makes a new line or confirms an input method's word. */
export function submitOnEnter(event: KeyboardEvent): void {
  // Safari ends the composition first, and then only the key code gives it away.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  // A keyboard on a screen has no other way to make a new line.
  if (matchMedia("(pointer: coarse) and (not (any-pointer: fine))").matches) return;
  event.preventDefault();
  (event.target as HTMLTextAreaElement).form?.requestSubmit();
}
