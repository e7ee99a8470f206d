import { useChat } from "@ai-sdk/react";
import { getToolName, isToolUIPart } from "ai";

import { chatOptions } from "./ai-sdk.js";
import { Actions, Approval, Composer, dataUrl, Question, show, Sources } from "./shared.jsx";

const options = await chatOptions();

function Part({ part, chat }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "file") return <a href={part.url}>{part.filename}</a>;
  if (part.type.startsWith("source-")) return <Sources sources={[part]} />;
  if (!isToolUIPart(part)) return null;
  const [tool, { toolCallId, input, state }] = [getToolName(part), part];
  if (state === "approval-requested") {
    return <Approval name={tool} args={input} onDecide={(approved) => chat.addToolApprovalResponse({ id: part.approval.id, approved })} />;
  }
  if (tool === "ask_user" && state === "input-available") {
    return <Question {...input} onAnswer={(output) => chat.addToolOutput({ tool, toolCallId, output })} />;
  }
  return <p><small>Tool: {tool}</small></p>;
}

function App() {
  const chat = useChat(options);
  const send = async (text, files) => {
    const asPart = async (file) => ({ type: "file", filename: file.name, mediaType: file.type, url: await dataUrl(file) });
    await chat.sendMessage({ text, files: await Promise.all(files.map(asPart)) });
  };
  const error = chat.error?.message;
  return (
    <>
      {chat.messages.map(({ id, role, parts, metadata }) => (
        <div key={id} className={role}>
          {parts.map((part, index) => <Part key={index} part={part} chat={chat} />)}
          {metadata?.error && <p role="alert">{metadata.error}</p>}
          {role === "user" && (
            <Actions text={parts.at(-1).text} onEdit={(text) => chat.sendMessage({ text, messageId: id })}
              onRegenerate={() => chat.regenerate({ messageId: id })} />
          )}
        </div>
      ))}
      {error && error !== chat.messages.at(-1)?.metadata?.error && <p role="alert">{error}</p>}
      <Composer onSend={send} onStop={chat.status === "streaming" && chat.stop} />
    </>
  );
}

show(<App />);
