import { CodeElement } from "../markdown/code.js";
import { MarkdownElement } from "../markdown/markdown.js";
import { MathsElement } from "../markdown/maths.js";
import { ChatElement } from "./chat.js";
import { ComposerElement } from "./composer.js";
import { FeedbackElement } from "./feedback.js";
import { FileElement } from "./file.js";
import { FormElement } from "./form/form.js";
import { PageElement } from "./page.js";
import { QuestionElement } from "./question.js";
import { TurnElement } from "./turn.js";
import { TimerElement } from "./work.js";

const elements = {
  "thinkwire-code": CodeElement,
  "thinkwire-maths": MathsElement,
  "thinkwire-markdown": MarkdownElement,
  "thinkwire-file": FileElement,
  "thinkwire-timer": TimerElement,
  "thinkwire-form": FormElement,
  "thinkwire-question": QuestionElement,
  "thinkwire-composer": ComposerElement,
  "thinkwire-feedback": FeedbackElement,
  "thinkwire-turn": TurnElement,
  "thinkwire-chat": ChatElement,
  "thinkwire-page": PageElement,
};

for (const [name, element] of Object.entries(elements)) {
  if (!customElements.get(name)) customElements.define(name, element);
}
