import type { Schema } from "../events.js";
import { humanize } from "../format.js";

function range(least: number | undefined, most: number | undefined, unit = ""): string {
  if (least === undefined) return most === undefined ? "" : `At most ${most}${unit}.`;
  return most === undefined ? `At least ${least}${unit}.` : `From ${least} to ${most}${unit}.`;
}

const KINDS: Record<string, string> = {
  string: "Text", integer: "Whole number", boolean: "Yes or no", array: "List", object: "Fields", "date-time": "Date and time",
};

/** Every word that the chat shows. Replace any through the element's `strings` property. */
export const defaultStrings = {
  heading: "How can I help?",
  conversation: "Conversation",
  message: "Message",
  placeholder: "Send a message",
  send: "Send",
  stop: "Stop",
  you: "You",
  earlier: "Show earlier messages",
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
  decline: "Decline",
  yes: "Yes",
  no: "No",
  answering: "What you send answers the question above.",
  answerPlaceholder: "Answer the question",
  sendAsMessage: "Send a message instead",
  notAnswering: "What you send is a new message.",
  sendAsAnswer: "Answer the question instead",
  expires: (at: Date) => {
    const isToday = at.toDateString() === new Date().toDateString();
    return `Expires at ${at.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "medium" })}`;
  },
  add: "Add",
  addTo: (label: string) => `Add to ${label}`,
  name: "Name",
  value: "Value",
  kind: (type: string) => KINDS[type] ?? humanize(type),
  limits: (schema: Schema) =>
    [
      schema.exclusiveMinimum === undefined ? "" : `More than ${schema.exclusiveMinimum}.`,
      range(schema.minimum, schema.maximum),
      schema.exclusiveMaximum === undefined ? "" : `Less than ${schema.exclusiveMaximum}.`,
      range(schema.minLength === 1 ? undefined : schema.minLength, schema.maxLength, " characters"),
      range(schema.minItems, schema.maxItems),
      schema.format === "duration" ? "Such as 01:30:00 or 3 days." : "",
    ].filter(Boolean).join(" "),
  required: "This is required.",
  unfinished: "Fill in all of this, or clear it.",
  nameTaken: "This name is already used.",
  notANumber: "Enter a number.",
  ambiguousNumber: "This could mean thousands or decimals. For thousands, leave the mark out. For decimals, add a 0 at the end.",
  submitted: "Submitted",
  declined: "Declined. It did not run",
  undecided: "Not decided. It did not run",
  fates: {
    waiting: "Not run yet. It runs once every question is answered",
    dropped: "Did not run, as the other questions were left unanswered",
    unsure: "The turn ended early, so this may not have run",
    running: "running",
    ran: "done",
    failed: "it failed",
    stopped: "stopped while it ran",
  },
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
  queued: "Queued",
  withdraw: "Withdraw",
  lost: "It was queued, and could not be started.",
  regenerate: "Regenerate",
  good: "Good answer",
  bad: "Bad answer",
  comment: "Add a comment (optional)",
  submitComment: "Submit",
  thanks: "Thanks for your feedback.",
  leftOut: "The assistant won't remember this message.",
  editMessage: "Edit message",
  editing: "Your edit",
  cancel: "Cancel",
  replacesLater: "What follows this message will be replaced.",
  attach: "Attach files",
  remove: (name: string) => `Remove ${name}`,
  uploading: (name: string) => `Uploading ${name}`,
  dropFiles: "Drop files to attach them",
  fileTooLarge: "A file may hold 20 MB at most.",
  tooManyFiles: "A message may have 10 files at most.",
  fixFiles: "Remove the files that failed, then send.",
  noFiles: "This chat takes no files.",
  sending: "Sending…",
  notSent: "Not sent.",
  unconfirmed: "The server had not confirmed it when you left.",
  retry: "Retry",

  conversations: "Conversations",
  newChat: "New chat",
  untitled: "Untitled",
  more: "Show more",
  rename: "Rename",
  title: "Title",
  delete: "Delete",
  confirmDelete: "Delete this conversation for good?",
};

export type Strings = typeof defaultStrings;
