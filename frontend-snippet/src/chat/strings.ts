/** Every word that the chat shows. Replace any through the element's `strings` property. */
export const defaultStrings = {
  heading: "How can I help?",
  conversation: "Conversation",
  message: "Message",
  placeholder: "Send a message",
  send: "Send",
  stop: "Stop",
  you: "You",
  latest: "Jump to the latest",

  working: "Working",
  waiting: "Waiting for you",
  thinking: "Thinking…",
  modelCall: "Model call",
  worked: (time: string, steps: number) =>
    `Worked for ${time}${steps ? ` · ${steps} ${steps === 1 ? "step" : "steps"}` : ""}`,
  results: (count: number) => `${count} ${count === 1 ? "result" : "results"}`,
  arguments: "Arguments",
  result: "Result",
  running: "Running",
  ok: "Done",
  error: "Failed",
  paused: "Paused",
  cancelled: "Stopped",

  copy: "Copy",
  copied: "Copied",
  image: "Image",
  code: "Code",
  sources: (count: number) => `${count} ${count === 1 ? "source" : "sources"}`,
  page: (page: number | string) => `page ${page}`,
  save: "Save",

  yourAnswer: "Your answer",
  orType: "or type…",
  submit: "Submit",
  skip: "Skip",
  back: "Back",
  approve: "Approve",
  edit: "Edit",
  reject: "Reject",
  respond: "Reply instead",
  approveEdited: "Approve with changes",
  reason: "Reason (optional)",
  notJson: "This must be JSON.",
  decided: { approve: "Approved", edit: "Approved with changes", reject: "Rejected", respond: "Replied" },
  outcomes: { dismissed: "Skipped", expired: "Expired", cancelled: "No longer needed" },

  /** The words for a run's `error` or a warning, given the server's own. */
  explain: (code: string, message: string): string => {
    if (code === "loop_detected") return "The assistant was going in circles.";
    if (code === "max_duration") return "This took too long, so it was stopped.";
    return code.startsWith("max_") ? "This took more work than is allowed, so it was stopped." : message;
  },
  reconnecting: "Connection lost. Reconnecting…",
  unauthorized: "You are signed out. Sign in again, and this will pick up where it left off.",
  offline: "The server can't be reached.",
  busy: "The last message is still being worked on. Wait for it, or stop it.",
  notSent: "Not sent.",
  retry: "Retry",

  conversations: "Conversations",
  newChat: "New chat",
  untitled: "Untitled",
  more: "Show more",
  delete: "Delete",
  confirmDelete: "Delete this conversation for good?",
};

export type Strings = typeof defaultStrings;
