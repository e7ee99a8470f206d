/** The wire format. `src/thinkwire/events.py` is its source. */

export type StepStatus = "ok" | "error" | "cancelled" | "paused";
export type Interruption = "shutdown" | "worker_lost";
export type RunStatus = "completed" | "paused" | "cancelled" | "aborted" | "failed";
export type Outcome = "answered" | "dismissed" | "expired" | "cancelled";
export type StepKind = "chain" | "llm" | "tool" | "retriever";

export interface Message {
  id: string;
  text: string;
  files?: FileInfo[];
}

export interface Failure {
  code: string;
  message: string;
}

export interface FieldError {
  /** The keys and indexes that lead to the value. Empty for the answer as a whole. */
  path: (string | number)[];
  message: string;
}

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  total_tokens: number;
  cache_read_tokens?: number;
  cache_write_tokens?: number;
  reasoning_tokens?: number;
  estimated?: true;
}

export interface Feedback {
  score: 1 | -1;
  comment?: string;
}

export interface ToolCall {
  name: string;
  id?: string;
  args?: unknown;
}

export interface Source {
  title?: string;
  url?: string;
  page?: number | string;
  excerpt?: string;
}

/** One that the channel holds has `id`, `name` and `size`. One that lies elsewhere has `url`. */
export interface FileInfo {
  id?: string;
  name?: string;
  media_type?: string;
  size?: number;
  url?: string;
}

export interface ReplyParts {
  /** The model call that streamed it. */
  step_id?: string;
  sources?: Source[];
  files?: FileInfo[];
  data?: unknown;
}

/** The part of JSON Schema that the forms read. */
export interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  format?: string;
  default?: unknown;
  enum?: unknown[];
  const?: unknown;
  writeOnly?: boolean;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  pattern?: string;
  minLength?: number;
  maxLength?: number;
  minItems?: number;
  maxItems?: number;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: Schema | boolean;
  items?: Schema;
  prefixItems?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  $ref?: string;
  $defs?: Record<string, Schema>;
}

/** What a step's start may say. Which fields it has depends on its kind. */
export interface StepOpening {
  parent_id?: string;
  agent?: string;
  name?: string;
  model?: string;
  label?: string;
  tool_call_id?: string;
  args?: unknown;
  query?: string;
  input?: unknown;
  messages?: unknown;
}

export interface StepClosing {
  error?: Failure;
  tool_calls?: ToolCall[];
  usage?: Usage;
  first_token_ms?: number;
  result?: unknown;
  count?: number;
  documents?: unknown;
  output?: unknown;
}

export interface Asked {
  step_id?: string;
  kind: "text" | "choice" | "form" | "approval";
  text: string;
  choices?: string[];
  schema?: Schema;
  data?: unknown;
  expires_at?: number;
  durable?: boolean;
  /** The question that this one asks again, because the agent refused its answer. */
  replaces?: string;
  errors?: FieldError[];
  draft?: unknown;
}

type InRun<Type, Fields> = { type: Type; run_id: string; ts: number } & Fields;

export type StepStart = InRun<`${StepKind}_start`, { step_id: string } & StepOpening>;
export type StepEnd = InRun<`${StepKind}_end`, { step_id: string; status: StepStatus } & StepClosing>;
export type Note =
  | InRun<"warning", { step_id?: string } & Failure>
  | InRun<"custom", { step_id?: string; name: string; data?: unknown }>;

export type RunEvent =
  | InRun<"run_start", { name?: string; message?: Message; resumes?: string; turn?: true; adopted?: true; trace_id?: string }>
  | InRun<"run_end", { status: RunStatus; answer?: string; usage?: Usage; error?: Failure; left_out?: true; interrupted?: Interruption }>
  | InRun<"reply", { reply_id: string; text?: string } & ReplyParts>
  | InRun<"withdrawn", { step_id?: string; reply_id?: string }>
  | InRun<"progress", { step_id?: string; text: string }>
  | InRun<"clarification_request", { question_id: string } & Asked>
  | InRun<"clarification_resolved", { question_id: string; outcome: Outcome; answer?: unknown }>
  | StepStart
  | StepEnd
  | Note;

export type ChannelEvent =
  | RunEvent
  | { type: "token" | "reasoning"; step_id: string; text: string }
  | { type: "queued"; run_id: string; message: Message; ts: number }
  | { type: "unqueued"; message_id: string; reason: "started" | "withdrawn" | "lost"; ts: number }
  | { type: "rewind"; run_ids: string[]; ts: number }
  | ({ type: "feedback"; run_id: string; ts: number } & Partial<Feedback>)
  | { type: "reset"; reason: string };
