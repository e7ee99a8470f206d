// Plays a list of actions through the class behind `useChat`, and prints what it ends up holding.
import assert from "node:assert";
import { Chat } from "@ai-sdk/react";
import * as ai from "ai";
import { assertSameList, given, until } from "./input.mjs";
import { cancel } from "./server.mjs";

const endings = [];
const connect = (messages) =>
  new Chat({
    id: "c",
    messages,
    transport: new ai.DefaultChatTransport({ api: `${given.url}/ai-sdk`, resumeStreamIsReplay: true }),
    sendAutomaticallyWhen: (state) =>
      ai.lastAssistantMessageIsCompleteWithToolCalls(state) ||
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(state),
    onToolCall: ({ toolCall }) => assert.equal(toolCall.toolName, "ask_user"),
    onFinish: ({ isError, isAbort, finishReason }) => {
      const ending = { stop: "done", "tool-calls": "question" }[finishReason] ?? finishReason ?? "stopped";
      if (!isAbort) endings.push(isError ? "error" : ending);
    },
  });
let chat = connect([]);
const parts = () => chat.messages.filter(({ role }) => role === "assistant").flatMap(({ parts }) => parts);

for (const { say, file, data, edit, regenerate, answer, approve, then } of given.actions) {
  const before = endings.length;
  if (say !== undefined) void chat.sendMessage({ text: say, files: file && [file] }, { body: data });
  if (edit) void chat.sendMessage({ text: edit, messageId: chat.messages.findLast(({ role }) => role === "user").id });
  if (regenerate) void chat.regenerate();
  for (const part of (answer ?? approve) === undefined ? [] : chat.lastMessage.parts) {
    if (part.state === "approval-requested") {
      await chat.addToolApprovalResponse({ id: part.approval.id, approved: approve, reason: approve ? undefined : "No." });
    } else if (part.type === "tool-ask_user" && part.state === "input-available") {
      await chat.addToolOutput({ tool: "ask_user", toolCallId: part.toolCallId, output: answer });
    }
  }
  if (then === "stop" || then === "drop") await until(() => parts().some((part) => part.text));
  if (then === "stop") await cancel();
  if (then === "drop") {
    await chat.stop();
    await chat.resumeStream();
  }
  await until(() => endings.length > before && ["ready", "error"].includes(chat.status));
  if (then === "reload") {
    const held = JSON.stringify(chat.messages);
    chat = connect(chat.messages.slice(0, -1));
    await chat.resumeStream();
    endings.pop();
    assert.deepEqual(JSON.parse(JSON.stringify(chat.messages)), JSON.parse(held));
  }
}

const history = await (await fetch(`${given.url}/ai-sdk/c/messages`)).json();
const replies = (messages) => messages.flatMap(({ parts, ...rest }) => (rest.role === "user" ? rest.id : [rest, ...parts]));
if (!given.abandons) assertSameList(replies(history), replies(chat.messages));

assert(!parts().some(({ state }) => state === "streaming"));
const texts = (type) => parts().filter((part) => part.type === type).map(({ text }) => text);
const tools = parts().filter(ai.isToolUIPart).map(({ type, input, state, output, errorText }) => ({
  name: type.replace("tool-", ""),
  args: input,
  results: state.startsWith("output") ? [output ?? errorText ?? state] : [],
}));
const progress = parts().filter(({ type }) => type === "data-progress").map(({ data }) => data.text);
console.log(JSON.stringify({ endings, texts: texts("text"), reasoning: texts("reasoning"), tools, progress, events: parts() }));
