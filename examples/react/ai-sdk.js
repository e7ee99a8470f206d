// The options of `useChat`, on its own or under assistant-ui.
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, lastAssistantMessageIsCompleteWithToolCalls } from "ai";

import { cancel, channel } from "./shared.jsx";

const isOpenQuestion = ({ type, state }) => state === "approval-requested" || (type === "tool-ask_user" && state === "input-available");

export async function chatOptions(body) {
  const messages = await (await fetch(`/chat/ai-sdk/${channel}/messages`)).json();
  // Naming the last turn has it replayed even if it ends before the stream opens.
  const prepareReconnectToStreamRequest = () => ({ api: `/chat/ai-sdk/${channel}/stream?turn=${messages.at(-1)?.id}` });
  return {
    id: channel,
    messages,
    transport: new DefaultChatTransport({ api: "/chat/ai-sdk", body, resumeStreamIsReplay: true, prepareReconnectToStreamRequest }),
    // A turn that waits is all here already, and its replay would wipe out an answer given meanwhile.
    resume: !messages.at(-1)?.parts.some(isOpenQuestion),
    // Without this, no answer is sent.
    sendAutomaticallyWhen: (state) =>
      lastAssistantMessageIsCompleteWithToolCalls(state) || lastAssistantMessageIsCompleteWithApprovalResponses(state),
    onFinish: ({ isAbort }) => isAbort && cancel(),
  };
}
