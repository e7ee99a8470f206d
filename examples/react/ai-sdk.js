// The options of `useChat`, on its own or under assistant-ui.
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, lastAssistantMessageIsCompleteWithToolCalls } from "ai";

import { cancel, channel } from "./shared.jsx";

export async function chatOptions(body) {
  const messages = await (await fetch(`/chat/ai-sdk/${channel}/messages`)).json();
  // Naming the last turn has it replayed even if it ends before the stream opens.
  const prepareReconnectToStreamRequest = () => ({ api: `/chat/ai-sdk/${channel}/stream?turn=${messages.at(-1)?.id}` });
  return {
    id: channel,
    messages,
    transport: new DefaultChatTransport({ api: "/chat/ai-sdk", body, resumeStreamIsReplay: true, prepareReconnectToStreamRequest }),
    resume: true,
    // Without this, no answer is sent.
    sendAutomaticallyWhen: (state) =>
      lastAssistantMessageIsCompleteWithToolCalls(state) || lastAssistantMessageIsCompleteWithApprovalResponses(state),
    onFinish: ({ isAbort }) => isAbort && cancel(),
  };
}
