/** The heavy libraries. Each is fetched from the mount when an answer first needs it. */

import { defaultUrl } from "../mount.js";

interface Extras {
  highlight: typeof import("./highlight.js");
  typeset: typeof import("./typeset.js");
}

/** How long their work may hold the page at a stretch, in milliseconds. */
const SLICE = 8;

const loaded: Record<string, Promise<unknown>> = {};
const jobs: (() => void)[] = [];

async function workOff(): Promise<void> {
  while (jobs.length) {
    const until = performance.now() + SLICE;
    while (jobs.length && performance.now() < until) {
      try {
        jobs[0]!();
      } finally {
        jobs.shift();
      }
    }
    if (jobs.length) await new Promise((resolve) => setTimeout(resolve));
  }
}

/** If the library can't be had, the text stays as it was written. */
export async function withExtra<Name extends keyof Extras>(name: Name, job: (extra: Extras[Name]) => void): Promise<void> {
  // Once it is here, a job that is short runs before the next paint, so nothing flickers.
  const extra = (await (loaded[name] ??= import(`${defaultUrl}${name}.js`).catch(() => undefined))) as Extras[Name] | undefined;
  if (!extra) return;
  if (!jobs.length) queueMicrotask(workOff);
  jobs.push(() => job(extra));
}
