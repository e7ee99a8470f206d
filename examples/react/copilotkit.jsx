import { CopilotChat, CopilotKitProvider, useAgent, useCopilotKit, useInterrupt, useRenderTool } from "@copilotkit/react-core/v2";
import "@copilotkit/react-core/v2/styles.css";
import { useState } from "react";
import { z } from "zod";

import { Approval, channel, Question, show, Sources } from "./shared.jsx";

// The runtime can only pass on a cookie that the browser has, and any of our routes sets it.
await (await fetch("/chat/channels")).json();

const activities = [
  { activityType: "sources", content: z.any(), render: ({ content }) => <Sources {...content} /> },
  { activityType: "error", content: z.any(), render: ({ content }) => <p role="alert">{content.message}</p> },
];

function Chat() {
  const [{ agent }, { copilotkit }] = [useAgent(), useCopilotKit()];
  const [refusal, setRefusal] = useState();
  useRenderTool({ name: "*", render: ({ name }) => <p><small>Tool: {name}</small></p> });
  useInterrupt({
    render: ({ interrupt: { reason, message, metadata }, resolve }) =>
      reason === "tool_call"
        ? <Approval {...metadata.data} onDecide={(approved) => resolve({ approved })} />
        : <Question question={message} choices={metadata.choices} onAnswer={(answer) => resolve(answer)} />,
  });
  /** Runs the user's message at or before this one again, with other content if there is any. */
  const again = ({ id }, content) => {
    const upTo = agent.messages.slice(0, agent.messages.findIndex((message) => message.id === id) + 1);
    const place = upTo.findLastIndex(({ role }) => role === "user");
    agent.setMessages([...upTo.slice(0, place), { ...upTo[place], ...(content && { content }) }]);
    return copilotkit.runAgent({ agent, forwardedProps: { replaces: upTo[place].id } });
  };
  const edit = ({ message }) => {
    const content = prompt("Your message", message.content);
    if (content) again(message, content);
  };
  // A turn's own failure is among its messages. What is left are refusals, and a server that is gone.
  const onError = ({ error }) => error && agent.messages.at(-1)?.activityType !== "error" && setRefusal(error.message);
  return (
    <div style={{ height: "90vh" }}>
      {refusal && <p role="alert" onClick={() => setRefusal()}>{refusal}</p>}
      <CopilotChat threadId={channel} attachments={{ enabled: true }} onError={onError}
        messageView={{ userMessage: { onEditMessage: edit }, assistantMessage: { onRegenerate: again } }} />
    </div>
  );
}

show(
  <CopilotKitProvider runtimeUrl={document.getElementById("root").dataset.runtime} credentials="include"
    renderActivityMessages={activities} enableInspector={false}>
    <Chat />
  </CopilotKitProvider>,
);
