/** The fold from events to a conversation. `src/thinkwire/transcript.py` is its twin. */

import type * as wire from "./events.js";

export interface Step extends wire.StepOpening, wire.StepClosing {
  id: string;
  kind: wire.StepKind;
  status: wire.StepStatus | "running";
  started_at: number;
  ended_at?: number;
  text?: string;
  reasoning?: string;
  progress?: string;
}

export interface Question extends wire.Asked {
  id: string;
  asked_at: number;
  outcome?: wire.Outcome;
  answer?: unknown;
  closed_at?: number;
}

export interface Reply extends wire.ReplyParts {
  id: string;
  text: string;
  said_at: number;
}

/** A run together with the runs that resumed it, whose ids are in `resumed_as`. */
export interface Run {
  id: string;
  status: wire.RunStatus | "running";
  started_at: number;
  steps: Step[];
  questions: Question[];
  notes: wire.Note[];
  replies: Reply[];
  resumed_as?: string[];
  name?: string;
  message?: wire.Message;
  progress?: string;
  ended_at?: number;
  answer?: string;
  usage?: wire.Usage;
  error?: wire.Failure;
  turn?: true;
  /** It was copied from an older thread, and can't be replaced. */
  adopted?: true;
  /** That of its latest run. */
  trace_id?: string;
  feedback?: wire.Feedback;
  /** The model failed on its message, so later prompts won't have it. */
  left_out?: true;
  /** It is paused because its worker has gone, and another will resume it. */
  interrupted?: wire.Interruption;
}

/** Whether more will come of a run without the user's help. */
export function isLive(run: Run): boolean {
  return run.status === "running" || !!run.interrupted;
}

export interface Transcript {
  cursor: string;
  runs: Run[];
  queued: wire.Message[];
  /** Pass it as `before` to get the previous page. */
  earlier?: string;
  /** The media types that may be uploaded. */
  accept?: string[];
}

/** Which run, and which item in it. */
type Place = [run: number, item: number];

const NO_TEXT = { text: undefined, reasoning: undefined };

/** Never changes what it has handed out, and shares whatever has not changed. */
export class Fold {
  cursor = "0";
  queued: readonly wire.Message[] = [];
  earlier: string | undefined;
  #runs: Run[] = [];
  #published: Run[] | undefined;
  /** Runs that were copied since `runs` was last read, and so may be edited in place. */
  #drafts = new Set<number>();
  #runPlaces = new Map<string, number>();
  #stepPlaces = new Map<string, Place>();
  #questionPlaces = new Map<string, Place>();

  constructor(transcript?: Transcript) {
    if (transcript) this.#load(transcript);
  }

  /** Takes the page before the runs that it has. */
  prepend({ runs, earlier }: Transcript): void {
    this.#load({ cursor: this.cursor, runs: [...runs, ...this.#runs], queued: [...this.queued], earlier });
  }

  get runs(): readonly Run[] {
    this.#drafts.clear();
    return (this.#published ??= [...this.#runs]);
  }

  /** Returns false if the event was skipped because its cursor has been passed. */
  apply(event: wire.ChannelEvent, cursor: string): boolean {
    if (event.type === "reset") {
      this.#load({ cursor, runs: [], queued: [] });
      return true;
    }
    const seen = !follows(cursor, this.cursor);
    // After a reset, open questions whose entries are gone come under the reset's own cursor.
    if (seen && event.type !== "clarification_request") return false;
    if (!seen) this.cursor = cursor;
    if (isRunEvent(event)) {
      this.#applyToRun(event);
    } else if (event.type === "token" || event.type === "reasoning") {
      const field = event.type === "token" ? "text" : "reasoning";
      this.#editStep(event.step_id, (step) => ({ ...step, [field]: (step[field] ?? "") + event.text }));
    } else if (event.type === "queued") {
      this.queued = [...this.queued, event.message];
    } else if (event.type === "unqueued") {
      this.queued = this.queued.filter(({ id }) => id !== event.message_id);
    } else if (event.type === "feedback") {
      const { score, comment } = event;
      const place = this.#runPlaces.get(event.run_id);
      if (place !== undefined) this.#draft(place).feedback = score && { score, comment };
    } else if (event.type === "rewind") {
      const gone = new Set(event.run_ids);
      this.#load({ cursor, runs: this.#runs.filter(({ id }) => !gone.has(id)), queued: [...this.queued], earlier: this.earlier });
    }
    return true;
  }

  #load({ cursor, runs, queued = [], earlier }: Transcript): void {
    this.earlier = earlier;
    this.queued = queued;
    this.cursor = cursor;
    this.#runs = [...runs];
    this.#published = undefined;
    for (const index of [this.#drafts, this.#runPlaces, this.#stepPlaces, this.#questionPlaces]) {
      index.clear();
    }
    runs.forEach((run, place) => {
      for (const id of [run.id, ...(run.resumed_as ?? [])]) this.#runPlaces.set(id, place);
      run.steps.forEach((step, item) => this.#stepPlaces.set(step.id, [place, item]));
      run.questions.forEach((question, item) => this.#questionPlaces.set(question.id, [place, item]));
    });
  }

  #draft(place: number): Run {
    const run = this.#runs[place]!;
    if (this.#drafts.has(place)) return run;
    this.#drafts.add(place);
    this.#published = undefined;
    const lists = { steps: [...run.steps], questions: [...run.questions], notes: [...run.notes], replies: [...run.replies] };
    return (this.#runs[place] = { ...run, ...lists });
  }

  #step(id: string | undefined): Step | undefined {
    const place = this.#stepPlaces.get(id ?? "");
    return place && this.#runs[place[0]]!.steps[place[1]];
  }

  #editStep(id: string | undefined, edit: (step: Step) => Step): boolean {
    const place = this.#stepPlaces.get(id ?? "");
    if (!place) return false;
    const { steps } = this.#draft(place[0]);
    steps[place[1]] = edit(steps[place[1]]!);
    return true;
  }

  #placeOf(event: wire.RunEvent): number {
    let place = this.#runPlaces.get(event.run_id);
    if (place !== undefined) return place;
    place = event.type === "run_start" ? this.#runPlaces.get(event.resumes ?? "") : undefined;
    if (place === undefined) {
      const empty = { steps: [], questions: [], notes: [], replies: [] };
      place = this.#runs.push({ id: event.run_id, status: "running", started_at: event.ts, ...empty }) - 1;
    } else {
      const run = this.#draft(place);
      run.resumed_as = [...(run.resumed_as ?? []), event.run_id];
    }
    this.#runPlaces.set(event.run_id, place);
    return place;
  }

  #applyToRun(event: wire.RunEvent): void {
    const place = this.#placeOf(event);
    const run = this.#draft(place);
    switch (event.type) {
      case "run_start":
        run.status = "running";
        run.ended_at = run.interrupted = undefined;
        run.name ??= event.name;
        run.trace_id = event.trace_id ?? run.trace_id;
        run.adopted = event.adopted;
        run.message ??= event.message;
        if (!run.message) run.turn ??= event.turn;
        break;
      case "run_end": {
        const { status, ts: ended_at, answer, error, left_out, interrupted } = event;
        Object.assign(run, { status, ended_at, answer, error, left_out, interrupted, progress: undefined });
        run.usage = plus(event.usage, run.usage);
        if (answer && !run.replies.length) run.replies.push(answerAsReply(run, answer, ended_at));
        break;
      }
      case "reply": {
        const { type: _, run_id: __, ts: said_at, reply_id: id, text, ...parts } = event;
        run.replies.push({ id, text: text ?? this.#step(event.step_id)?.text ?? "", said_at, ...parts });
        break;
      }
      case "withdrawn":
        run.replies = run.replies.filter(({ id }) => id !== event.reply_id);
        this.#editStep(event.step_id, (step) => ({ ...step, ...NO_TEXT }));
        break;
      case "chain_start":
      case "llm_start":
      case "tool_start":
      case "retriever_start": {
        const { type, run_id: _, ts: started_at, step_id: id, ...fields } = event;
        const kind = type.replace("_start", "") as wire.StepKind;
        const step: Step = { id, kind, status: "running", started_at, ...fields };
        if (!this.#editStep(id, () => step)) this.#stepPlaces.set(id, [place, run.steps.push(step) - 1]);
        break;
      }
      case "chain_end":
      case "llm_end":
      case "tool_end":
      case "retriever_end": {
        const { type: _, run_id: __, ts: ended_at, step_id, ...fields } = event;
        const voided = fields.status === "error" ? NO_TEXT : {};
        this.#editStep(step_id, (step) => ({ ...step, ...fields, ...voided, ended_at, progress: undefined }));
        break;
      }
      case "progress":
        if (!this.#editStep(event.step_id, (step) => ({ ...step, progress: event.text }))) {
          run.progress = event.text;
        }
        break;
      case "warning":
      case "custom":
        run.notes.push(event);
        break;
      case "clarification_request": {
        const { type: _, run_id: __, ts: asked_at, question_id: id, ...fields } = event;
        if (this.#questionPlaces.has(id)) break;
        const item = this.#questionPlaces.get(event.replaces ?? "")?.[1] ?? run.questions.length;
        run.questions[item] = { id, asked_at, ...fields };
        this.#questionPlaces.set(id, [place, item]);
        break;
      }
      case "clarification_resolved": {
        const asked = this.#questionPlaces.get(event.question_id);
        if (!asked) break;
        const { questions } = this.#draft(asked[0]);
        const { outcome, answer, ts: closed_at } = event;
        questions[asked[1]] = { ...questions[asked[1]]!, outcome, answer, closed_at };
      }
    }
  }
}

const RUN_EVENTS: Record<wire.RunEvent["type"], true> = {
  run_start: true, run_end: true, chain_start: true, chain_end: true, llm_start: true, llm_end: true,
  tool_start: true, tool_end: true, retriever_start: true, retriever_end: true, progress: true,
  custom: true, warning: true, clarification_request: true, clarification_resolved: true,
  reply: true, withdrawn: true,
};

/** False for a type that a later release added, which must not so much as make its run appear. */
function isRunEvent(event: wire.ChannelEvent): event is wire.RunEvent {
  return Object.hasOwn(RUN_EVENTS, event.type);
}

/** Format 1 has no replies. */
function answerAsReply(run: Run, text: string, said_at: number): Reply {
  const step_id = run.steps.findLast((step) => step.text?.trim() === text.trim())?.id;
  return { id: step_id ?? run.id, text, said_at, step_id };
}

function follows(cursor: string, earlier: string): boolean {
  const [epoch, offset] = cursor.split("-");
  const [earlierEpoch, earlierOffset] = earlier.split("-");
  return epoch !== earlierEpoch || Number(offset) > Number(earlierOffset);
}

function plus(a?: wire.Usage, b?: wire.Usage): wire.Usage | undefined {
  if (!a || !b) return a ?? b;
  const sum = { ...a, ...b };
  for (const name of Object.keys(sum) as (keyof wire.Usage)[]) {
    if (name !== "estimated") sum[name] = (a[name] ?? 0) + (b[name] ?? 0);
  }
  return sum;
}
