// What the examples have in common. None of it is particular to a client.
import { createRoot } from "react-dom/client";

export const channel = new URLSearchParams(location.search).get("page");

export const show = (app) => createRoot(document.getElementById("root")).render(app);

// A closed connection never stops a run, so Stop has to say so.
export const cancel = () =>
  fetch(`/chat/channels/${channel}/cancel`, { method: "POST", headers: { "Content-Type": "application/json" }, body: "{}" });

export const dataUrl = (file) =>
  new Promise((resolve) => Object.assign(new FileReader(), { onload: ({ target }) => resolve(target.result) }).readAsDataURL(file));

export function Question({ question, choices = [], onAnswer }) {
  return (
    <fieldset>
      <legend>{question}</legend>
      {choices.map((choice) => <button key={choice} onClick={() => onAnswer(choice)}>{choice}</button>)}
    </fieldset>
  );
}

export function Approval({ name, args, onDecide }) {
  const question = `Allow ${name} with ${JSON.stringify(args)}?`;
  return <Question question={question} choices={["Approve", "Reject"]} onAnswer={(choice) => onDecide(choice === "Approve")} />;
}

export const Sources = ({ sources = [] }) => sources.map(({ title }) => <cite key={title}>{title}</cite>);

export function Actions({ text, onEdit, onRegenerate }) {
  const edit = (edited) => edited && onEdit(edited);
  return (
    <>
      <button onClick={() => edit(prompt("Your message", text))}>Edit</button>
      <button onClick={onRegenerate}>Regenerate</button>
    </>
  );
}

export function Composer({ onSend, onStop }) {
  return (
    <form action={(form) => void onSend(form.get("text"), form.getAll("file").filter(({ size }) => size))}>
      <input name="text" aria-label="Message" required />
      <input name="file" type="file" aria-label="File" />
      <button>Send</button>
      {onStop && <button type="button" onClick={onStop}>Stop</button>}
    </form>
  );
}
