// Plays a list of actions through the class behind `useStream`, and prints what it ends up holding.
import { Client } from "@langchain/langgraph-sdk";
import { extensionProjection, messagesProjection, StreamController } from "@langchain/langgraph-sdk/stream";
import { assertSameList, given, until } from "./input.mjs";

// The package warns of a method that it calls itself.
const { warn } = console;
console.warn = (text, ...more) => text.includes("threads.stream() is deprecated") || warn(text, ...more);

const endings = [];
let progress = [];

async function connect() {
  const client = new Client({ apiUrl: `${given.url}/langgraph` });
  const controller = new StreamController({ assistantId: "agent", client, threadId: "c" });
  controller.activate();
  const { store } = controller.registry.acquire(extensionProjection("progress", []));
  store.subscribe(() => (progress = [store.getSnapshot()?.text ?? progress].flat()));
  await controller.hydrationPromise;
  return controller;
}

let stream = await connect();
const state = () => stream.rootStore.getSnapshot();
const of = (type) => state().messages.filter((message) => message.type === type);
const blocks = (messages, type) =>
  messages.flatMap(({ contentBlocks }) => contentBlocks.filter((block) => block.type === type).map((block) => block[type])).filter(Boolean);

const page = () => [
  ...state().messages.map(({ id, type, text, tool_calls = [], additional_kwargs }) => [id, type, text, tool_calls.map(({ id }) => id), additional_kwargs]),
  ...state().interrupts.map(({ id, value }) => [id, value]),
  blocks(of("ai"), "reasoning"),
];

async function reload() {
  const held = page();
  await stream.dispose();
  stream = await connect();
  assertSameList(page(), held);
}

async function latestTurn() {
  return (await (await fetch(`${given.url}/channels/c`)).json()).runs.at(-1);
}

for (const { say, file, data, edit, regenerate, answer, approve, then } of given.actions) {
  const asked = state().interrupts.map(({ id }) => id);
  const forkFrom = of("human").at(-1)?.id;
  const message = (content) => ({ messages: [{ type: "human", content }], ...data });
  let sent;
  if (say !== undefined) sent = stream.submit(message(file ? [{ type: "text", text: say }, file] : say));
  else if (edit || regenerate) sent = stream.submit(edit ? message(edit) : null, { forkFrom });
  else {
    const response = answer ?? { decisions: [approve ? { type: "approve" } : { type: "reject", message: "No." }] };
    sent = stream.respondAll(Object.fromEntries(asked.map((id) => [id, response])));
  }
  if (then === "stop" || then === "drop") await until(() => of("ai").some(({ text }) => text));
  if (then === "stop") await stream.stop();
  if (then === "drop") {
    await stream.dispose();
    stream = await connect();
  } else await sent;
  const isAsked = () => state().interrupts.some(({ id }) => !asked.includes(id));
  await until(async () => isAsked() || !["running", "paused"].includes((await latestTurn()).status));
  await until(() => !state().isLoading);
  // Its stores take in a burst of events a tick later.
  await new Promise((resolve) => setTimeout(resolve, 100));
  endings.push(state().error ? "error" : isAsked() ? "question" : then === "stop" ? "stopped" : of("ai").at(-1)?.additional_kwargs.finish_reason ?? "done");
  if (then === "reload") await reload();
}

const tools = of("ai").flatMap(({ tool_calls = [] }) => tool_calls).map(({ id, name, args }) => ({
  name,
  args,
  results: of("tool").filter(({ tool_call_id }) => tool_call_id === id).map(({ text }) => text),
}));
const result = { endings, texts: blocks(of("ai"), "text"), reasoning: blocks(of("ai"), "reasoning"), tools, progress, events: state().messages.map(({ additional_kwargs }) => ({ additional_kwargs })) };
await reload();

result.subagents = [];
for (const { id, name, status } of stream.subagentStore.getSnapshot().values()) {
  await stream.resolveSubagentNamespace(id);
  const { store } = stream.registry.acquire(messagesProjection(stream.subagentStore.getSnapshot().get(id).namespace));
  await until(() => store.getSnapshot().length);
  result.subagents.push({ name, status, texts: blocks(store.getSnapshot().filter(({ type }) => type === "ai"), "text") });
}
console.log(JSON.stringify(result));
await stream.dispose();
