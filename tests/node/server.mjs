import { given } from "./input.mjs";

export const cancel = () =>
  fetch(`${given.url}/channels/c/cancel`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: "{}",
  });
