import { useSyncExternalStore } from "react";
import { createRoot } from "react-dom/client";
import { Chat } from "thinkwire-client";

const chat = new Chat({ url: "/chat", channel: "main" });

function Runs() {
  const { runs } = useSyncExternalStore(chat.subscribe, chat.getSnapshot);
  return runs.map((run) => (
    <p key={run.id}>
      {run.message?.text} ({run.status}): {run.steps.map((step) => step.text).join("")}
    </p>
  ));
}

createRoot(document.getElementById("own-client")).render(<Runs />);
