// Plays a list of actions through AG-UI's own client, and prints what it ends up holding.
import { HttpAgent } from "@ag-ui/client";
import { assertSameList, given } from "./input.mjs";
import { cancel } from "./server.mjs";

const agent = new HttpAgent({ url: `${given.url}/ag-ui`, threadId: "c" });
const events = [];
const endings = [];
let interrupts = [];

async function run(parameters, onText = () => {}) {
  await agent.runAgent(parameters, {
    onEvent: ({ event }) => void events.push(event),
    onTextMessageContentEvent: () => void onText(),
    onRunErrorEvent: () => void endings.push("error"),
    onRunFinishedEvent: ({ event: { outcome, metadata } }) => {
      interrupts = outcome.interrupts ?? [];
      endings.push({ success: metadata?.finishReason.replace("stop", "done"), interrupt: "question", cancelled: "stopped" }[outcome.type]);
    },
  });
}

for (const { say, file, data, edit, regenerate, answer, approve, then } of given.actions) {
  const entries = (fields) => interrupts.map(({ id }) => ({ interruptId: id, ...fields }));
  if (edit || regenerate) {
    const place = agent.messages.findLastIndex(({ role }) => role === "user");
    const replaced = agent.messages[place];
    const message = edit ? { id: crypto.randomUUID(), role: "user", content: edit } : replaced;
    agent.setMessages([...agent.messages.slice(0, place), message]);
    await run({ forwardedProps: { replaces: replaced.id } });
    continue;
  }
  if (say === undefined) {
    const payload = answer ?? { approved: approve, reason: "No." };
    await run({ resume: entries({ status: "resolved", payload }) });
    continue;
  }
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content: file ? [{ type: "text", text: say }, file] : say });
  const resume = interrupts.length ? entries({ status: "cancelled" }) : undefined;
  if (then === "drop") {
    await run({}, () => agent.abortRun());
    endings.length = 0;
  }
  await run({ resume, forwardedProps: data }, then === "stop" ? cancel : undefined);
}

const history = await (await fetch(`${given.url}/ag-ui/c/messages`)).json();
// What was taken back stays in the client as an empty message.
const isShown = ({ content, activityType }) => content !== "" && activityType !== "withdrawn";
const shown = (messages) => messages.filter(isShown).map((message) => (message.role === "user" ? message.id : message));
if (!given.abandons) assertSameList(shown(history), shown(agent.messages));

const of = (role) => agent.messages.filter((message) => message.role === role);
const texts = (role) => of(role).map(({ content }) => content).filter(Boolean);
const tools = of("assistant").flatMap(({ toolCalls = [] }) => toolCalls).map(({ id, function: call }) => ({
  name: call.name,
  args: JSON.parse(call.arguments),
  results: of("tool").filter(({ toolCallId }) => toolCallId === id).map(({ content }) => content),
}));
const progress = of("activity").filter(({ activityType }) => activityType === "progress").map(({ content }) => content.text);
console.log(JSON.stringify({ endings, texts: texts("assistant"), reasoning: texts("reasoning"), tools, progress, events }));
