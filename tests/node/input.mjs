import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";

export const given = await json(process.stdin);

/** The bundle that ships in the wheel. Node would take a bare `.js` file for CommonJS. */
export const loadClient = () =>
  import(`data:text/javascript;base64,${readFileSync(process.env.CLIENT).toString("base64")}`);

export async function until(check) {
  while (!(await check())) await new Promise((resolve) => setTimeout(resolve, 10));
}

/** Fails with the items that differ, which `assert` would cut short. */
export function assertSameList(reloaded, live) {
  const [after, before] = [reloaded, live].map((list) => JSON.parse(JSON.stringify(list)));
  const place = [...after, null].findIndex((item, index) => !isDeepStrictEqual(item, before[index] ?? null));
  if (place >= 0) throw new Error(`Live: ${JSON.stringify(before[place])}\nReloaded: ${JSON.stringify(after[place])}`);
}
