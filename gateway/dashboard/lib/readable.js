// Draws the gateway's readable view of a request. What it says and in which order is decided there.
import { h } from "./dom.js";
import { code, note } from "./widgets.js";

// On a phone, a broader table would hide columns off the screen, so each of its rows wraps instead.
const PHONE_COLUMNS = 4;
const SHORT_CELL = 16;

/** How many characters a number has from its decimal point on. */
const tail = (text) => /\.\d{1,8}$/.exec(text)?.[0].length ?? 0;

/** Gaps between the thousands are only drawn, so what is copied or searched for is still what was sent. */
function spaced(text) {
  const [, whole, fraction] = /^(-?\d{4,30})(\.\d+)?$/.exec(text) ?? [];
  return whole
    ? [whole.split(/(?<=\d)(?=(?:\d{3})+$)/).map((digits) => h("span.digits", digits)), fraction]
    : text;
}

/** Numbers keep the digits that were sent, and line up at the decimal point. */
function grid({ label, columns, rows }) {
  const tails = columns.map((_, index) => rows.reduce((most, row) => Math.max(most, tail(row[index])), 0));
  const cell = (tag, text, index) => {
    const { label, numeric } = columns[index];
    const missing = numeric && tag === "td" && text ? tails[index] - tail(text) : 0;
    const pad = missing > 0 && `${tail(text) ? "0" : "."}${"0".repeat(missing - 1)}`;
    const style = numeric ? ".numeric" : text.length > SHORT_CELL ? ".long" : "";
    return h(
      tag + style,
      { "data-label": label, "data-pad": pad },
      numeric && tails[index] ? spaced(text) : text,
    );
  };
  const row = (tag, texts) =>
    h(
      "tr",
      texts.map((text, index) => cell(tag, text, index)),
    );
  const headings = row(
    "th",
    columns.map((column) => column.label),
  );
  const table = h(
    "table",
    h("thead", headings),
    h(
      "tbody",
      rows.map((texts) => row("td", texts)),
    ),
  );
  return h(
    columns.length > PHONE_COLUMNS ? "div.grid.broad" : "div.grid",
    { tabindex: 0, role: "region", "aria-label": label },
    table,
  );
}

function field(entry) {
  const { label, value, fields, columns } = entry;
  if (value !== undefined && !value.includes("\n"))
    return h("div", h("dt", label), h("dd", tail(value) ? spaced(value) : value));
  return h(
    "div.whole",
    h("dt", label),
    h("dd", fields ? outline(fields) : columns ? grid(entry) : code(value)),
  );
}

const total = ({ label, value }) => h("div", h("dt", label), h("dd", spaced(value)));
const outline = (fields) => h("dl.outline", fields.map(field));

/** All but the sentence, which is a heading of the caller's. */
export function readableView({ totals, fields, truncated }) {
  return [
    truncated &&
      note("warn", "This is only the start of a very long request. The exact request has all of it."),
    totals.length > 0 && h("dl.totals", totals.map(total)),
    outline(fields),
  ];
}

/** Of a run, an approval or an op's story. The mark comes first, so that no long name can push it out of sight. */
export const personOf = ({ onBehalfOf, onBehalfOfVerified }) =>
  onBehalfOf && (onBehalfOfVerified ? onBehalfOf : `(unverified) ${onBehalfOf}`);

export const askerOf = (approval) =>
  `${approval.org}/${approval.specialist}${approval.onBehalfOf ? ` for ${personOf(approval)}` : ""}`;

/** A list leaves out a request that is large, sensitive or not for the role. */
export const sentenceOf = (approval) => approval.readable?.sentence ?? approval.tool ?? approval.op;
