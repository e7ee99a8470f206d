import { useSyncExternalStore } from "react";
import { Chat } from "thinkwire-client";

import { channel, Composer, show } from "./shared.jsx";

const chat = new Chat({ url: "/chat", channel });

function Runs() {
  const { runs } = useSyncExternalStore(chat.subscribe, chat.getSnapshot);
  return runs.map((run) => (
    <p key={run.id}>
      {run.message?.text} ({run.status}): {run.replies.map((reply) => reply.text).join(" ")}
    </p>
  ));
}

show(<><Runs /><Composer onSend={(text) => chat.send(text)} /></>);
