// Sends a message with a bearer token, and follows the channel until the run has ended.
import { given, loadClient, until } from "./input.mjs";

const { Chat } = await loadClient();
const states = [];
let token = "stale";
const headers = async () => ({ Authorization: `Bearer ${token}` });
const chat = new Chat({ url: given, channel: "c", timeout: 1000, headers });
const stop = chat.subscribe(() => {
  const { connection } = chat.getSnapshot();
  if (states.at(-1) !== connection) states.push(connection);
});
await until(() => chat.getSnapshot().connection === "unauthorized");
token = "fresh";
await chat.send("hi");
await until(() => chat.getSnapshot().runs[0]?.ended_at);
stop();
console.log(JSON.stringify({ states, runs: chat.getSnapshot().runs }));
