// Folds each stream on top of its starting transcript, and is given every event twice.
import assert from "node:assert";
import { given, loadClient } from "./input.mjs";

const { Fold } = await loadClient();
const results = given.map(({ start, events }) => {
  const fold = new Fold(start);
  for (const { cursor, ...event } of events) {
    const before = fold.runs;
    const frozen = JSON.stringify(before);
    fold.apply(event, cursor);
    fold.apply(event, cursor);
    assert.equal(JSON.stringify(before), frozen, "A snapshot changed after it was handed out.");
  }
  return { cursor: fold.cursor, runs: fold.runs, queued: fold.queued };
});
console.log(JSON.stringify(results));
