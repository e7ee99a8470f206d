import { useStream } from "@langchain/react";

import { Actions, Approval, cancel, channel, Composer, dataUrl, Question, show, Sources } from "./shared.jsx";

function Message({ message: { id, type, text, content, tool_calls = [], additional_kwargs }, stream }) {
  const { sources, error } = additional_kwargs;
  // The id of a user's message stands for the checkpoint before it.
  const again = (input) => stream.submit(input, { forkFrom: id });
  if (type === "tool") return null;
  return (
    <div className={type === "human" ? "user" : "assistant"}>
      {Array.isArray(content) && content.map(({ metadata }) => metadata?.filename)}
      {text && <p>{text}</p>}
      {tool_calls.map(({ id, name }) => <p key={id}><small>Tool: {name}</small></p>)}
      <Sources sources={sources} />
      {error && <p role="alert">{error}</p>}
      {type === "human" && <Actions text={text} onEdit={(content) => again({ messages: [{ type, content }] })} onRegenerate={() => again(null)} />}
    </div>
  );
}

function Interrupt({ interrupt: { id, value }, stream }) {
  const respond = (answer) => stream.respond(answer, { interruptId: id });
  if (!value.action_requests) return <Question {...value} onAnswer={respond} />;
  return <Approval {...value.action_requests[0]} onDecide={(yes) => respond({ decisions: [{ type: yes ? "approve" : "reject" }] })} />;
}

function App() {
  const stream = useStream({ apiUrl: `${location.origin}/chat/langgraph`, assistantId: "agent", threadId: channel });
  const send = async (text, files) => {
    const asBlock = async (file) => ({ type: "file", url: await dataUrl(file), metadata: { filename: file.name } });
    const content = files.length ? [{ type: "text", text }, ...(await Promise.all(files.map(asBlock)))] : text;
    await stream.submit({ messages: [{ type: "human", content }] });
  };
  const error = stream.error?.message;
  return (
    <>
      {stream.messages.map((message) => <Message key={message.id} message={message} stream={stream} />)}
      {stream.interrupts.map((interrupt) => <Interrupt key={interrupt.id} interrupt={interrupt} stream={stream} />)}
      {error && error !== stream.messages.at(-1)?.additional_kwargs.error && <p role="alert">{error}</p>}
      {/* `stream.stop()` works too, but only in the tab that sent the message, and not after a reload. */}
      <Composer onSend={send} onStop={stream.isLoading && cancel} />
    </>
  );
}

show(<App />);
