// JSON whose numbers keep their digits, so that an approver sees the very amount that would be sent.
import { h } from "./dom.js";

// A pattern for a whole string would run out of stack on one with millions of escapes.
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;
const MARK = `number ${crypto.getRandomValues(new Uint32Array(4)).join("-")} `;

class Digits {
  constructor(text) {
    this.text = text;
  }
  toString() {
    return this.text;
  }
}

export function parse(text) {
  let quoted = false;
  const marked = text.replace(TOKEN, (token) => {
    if (token === '"') quoted = !quoted;
    return quoted || token === '"' || String(Number(token)) === token ? token : `"${MARK}${token}"`;
  });
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? new Digits(value.slice(MARK.length)) : value,
  );
}

export function isContainer(value) {
  return value !== null && typeof value === "object" && !(value instanceof Digits);
}

function pieces(value, indent) {
  if (typeof value === "string") return h("span.string", JSON.stringify(value));
  if (!isContainer(value)) return h("span.literal", String(value));
  const isList = Array.isArray(value);
  const [open, close] = isList ? "[]" : "{}";
  const members = Object.entries(value).map(([key, member], index) => [
    `${index ? "," : ""}\n${indent}  `,
    !isList && [h("span.key", JSON.stringify(key)), ": "],
    pieces(member, `${indent}  `),
  ]);
  return [open, members, members.length > 0 && `\n${indent}`, close];
}

export function jsonBlock(value) {
  return h("pre.code", { tabindex: 0 }, pieces(value, ""));
}
