// CopilotKit's runtime. It keeps nothing: thinkwire has the history, and knows who the user is.
import { createServer } from "node:http";

import { HttpAgent, runHttpRequest, transformHttpEventStream } from "@ag-ui/client";
import { AgentRunner, CopilotRuntime } from "@copilotkit/runtime/v2";
import { createCopilotNodeListener } from "@copilotkit/runtime/v2/node";
import { catchError, of } from "rxjs";

const site = process.env.SITE ?? "http://127.0.0.1:8000";
const chat = `${site}/chat`;
const cors = { origin: site, credentials: true, allowHeaders: ["Content-Type"] };

class ThinkwireRunner extends AgentRunner {
  constructor(headers) {
    super();
    this.headers = headers;
  }
  run({ agent, input }) {
    // The runtime would turn a refusal into "Agent run failed".
    return agent.run(input).pipe(catchError(({ payload }) => of({ type: "RUN_ERROR", message: payload ?? "The server can't be reached." })));
  }
  connect({ threadId }) {
    const url = `${chat}/ag-ui/${encodeURIComponent(threadId)}/stream`;
    return transformHttpEventStream(runHttpRequest(() => fetch(url, { headers: this.headers })));
  }
  async stop({ threadId }) {
    const headers = { ...this.headers, "Content-Type": "application/json" };
    return (await fetch(`${chat}/channels/${encodeURIComponent(threadId)}/cancel`, { method: "POST", headers, body: "{}" })).ok;
  }
  async isRunning() {
    return false;
  }
}

// One for each request, since by itself the runtime passes no cookie on.
createServer((request, response) => {
  const headers = { cookie: request.headers.cookie ?? "" };
  const agents = { default: new HttpAgent({ url: `${chat}/ag-ui`, headers }) };
  const runtime = new CopilotRuntime({ agents, runner: new ThinkwireRunner(headers) });
  createCopilotNodeListener({ runtime, basePath: "/api/copilotkit", cors })(request, response);
}).listen(process.env.RUNTIME_PORT ?? 4000, "127.0.0.1");
