import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";

export const given = await json(process.stdin);

/** The bundle that ships in the wheel. Node would take a bare `.js` file for CommonJS. */
export const loadClient = () =>
  import(`data:text/javascript;base64,${readFileSync(process.env.CLIENT).toString("base64")}`);

export async function until(check) {
  while (!(await check())) await new Promise((resolve) => setTimeout(resolve, 10));
}
