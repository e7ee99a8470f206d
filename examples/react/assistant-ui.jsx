import { useChat } from "@ai-sdk/react";
import { useAISDKRuntime } from "@assistant-ui/ai-sdk";
import {
  ActionBarPrimitive, AssistantRuntimeProvider, AttachmentPrimitive, AuiIf, ComposerPrimitive, ErrorPrimitive, MessagePrimitive,
  ThreadPrimitive, useAuiState,
} from "@assistant-ui/react";

import { chatOptions } from "./ai-sdk.js";
import { Approval, Question, show, Sources } from "./shared.jsx";

// assistant-ui sends an edit just as a stale tab sends a new message, so the next request names it.
const edited = [];
const options = await chatOptions(() => ({ replaces: edited.pop() }));

function Tool({ toolName, args, result, approval, addResult, respondToApproval }) {
  if (approval && approval.approved === undefined) {
    return <Approval name={toolName} args={args} onDecide={(approved) => respondToApproval({ approved })} />;
  }
  if (toolName === "ask_user" && result === undefined) return <Question {...args} onAnswer={addResult} />;
  return <p><small>Tool: {toolName}</small></p>;
}

const parts = { Source: (source) => <Sources sources={[source]} />, tools: { Fallback: Tool } };
const attachment = { Attachment: () => <AttachmentPrimitive.Name /> };

const UserMessage = () => (
  <MessagePrimitive.Root className="user">
    <MessagePrimitive.Attachments components={attachment} />
    <MessagePrimitive.Parts />
    <ActionBarPrimitive.Edit>Edit</ActionBarPrimitive.Edit>
  </MessagePrimitive.Root>
);

const AssistantMessage = () => (
  <MessagePrimitive.Root className="assistant">
    <MessagePrimitive.Parts components={parts} />
    <MessagePrimitive.Error>
      <ErrorPrimitive.Root><ErrorPrimitive.Message /></ErrorPrimitive.Root>
    </MessagePrimitive.Error>
    <ActionBarPrimitive.Reload>Regenerate</ActionBarPrimitive.Reload>
  </MessagePrimitive.Root>
);

function EditComposer() {
  const id = useAuiState(({ message }) => message.id);
  return (
    <ComposerPrimitive.Root onSubmit={() => edited.push(id)}>
      <ComposerPrimitive.Input aria-label="Your edit" />
      <button>Save</button>
    </ComposerPrimitive.Root>
  );
}

function App() {
  return (
    <AssistantRuntimeProvider runtime={useAISDKRuntime(useChat(options))}>
      <ThreadPrimitive.Messages components={{ UserMessage, AssistantMessage, EditComposer }} />
      <ComposerPrimitive.Root>
        <ComposerPrimitive.Attachments components={attachment} />
        <ComposerPrimitive.Input aria-label="Message" />
        <ComposerPrimitive.AddAttachment>Attach</ComposerPrimitive.AddAttachment>
        <ComposerPrimitive.Send>Send</ComposerPrimitive.Send>
        <AuiIf condition={({ thread }) => thread.isRunning}><ComposerPrimitive.Cancel>Stop</ComposerPrimitive.Cancel></AuiIf>
      </ComposerPrimitive.Root>
    </AssistantRuntimeProvider>
  );
}

show(<App />);
