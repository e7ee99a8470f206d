import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls } from "ai";
import { createRoot } from "react-dom/client";

const id = "main";
const transport = new DefaultChatTransport({ api: "/chat/ai-sdk", resumeStreamIsReplay: true });

// `stop()` would only hang up, and a closed connection never stops a run.
const cancel = () =>
  fetch(`/chat/channels/${id}/cancel`, { method: "POST", headers: { "Content-Type": "application/json" }, body: "{}" });

/** Earlier turns come from the transcript. `resume` replays one that is unfinished. */
async function earlierMessages() {
  const { runs } = await (await fetch(`/chat/channels/${id}`)).json();
  const message = (id, role, text) => (text ? [{ id, role, parts: [{ type: "text", text }] }] : []);
  return runs.flatMap((run) => [
    ...message(run.message?.id, "user", run.message?.text),
    ...message(run.id, "assistant", run.ended_at && run.status !== "paused" && run.replies.map(({ text }) => text).join("\n\n")),
  ]);
}

function QuestionCard({ part: { input, output, state, toolCallId }, addToolOutput }) {
  const answer = (output) => addToolOutput({ tool: "ask_user", toolCallId, output });
  return (
    <fieldset>
      <legend>{input.question}</legend>
      {state === "input-available"
        ? input.choices?.map((choice) => <button key={choice} onClick={() => answer(choice)}>{choice}</button>)
        : output}
    </fieldset>
  );
}

function App({ earlier }) {
  const { messages, sendMessage, addToolOutput, status } = useChat({
    id,
    transport,
    messages: earlier,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls, // Without it, no answer is sent.
  });
  const show = (part, key) =>
    part.type === "tool-ask_user" ? <QuestionCard key={key} part={part} addToolOutput={addToolOutput} />
    : part.type === "text" && <p key={key}>{part.text}</p>;
  return (
    <>
      {messages.map((message) => <div key={message.id}>{message.parts.map(show)}</div>)}
      <form action={(form) => void sendMessage({ text: form.get("text") })}>
        <input name="text" aria-label="Message" required />
        {status === "streaming" ? <button type="button" onClick={cancel}>Stop</button> : <button>Send</button>}
      </form>
    </>
  );
}

earlierMessages().then((earlier) => createRoot(document.getElementById("use-chat")).render(<App earlier={earlier} />));
