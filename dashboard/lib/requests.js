// An op's request, as a person reads it.
import { h } from "./dom.js";
import { jsonBlock } from "./json.js";
import { code, facts } from "./widgets.js";

/** Every argument, with those that hold several lines laid out as such. */
export function requestView(request) {
  if (typeof request === "string") return code(request);
  const { argv, stdin, content, ...rest } = request.args ?? {};
  if (!Array.isArray(argv) && typeof content !== "string") return jsonBlock(request.args ?? request);
  const block = (value) => (typeof value === "string" ? code(value) : jsonBlock(value));
  return h(
    "div.stack",
    Array.isArray(argv) &&
      h(
        "ol.argv",
        { start: 0, "aria-label": "argv" },
        argv.map((word) => h("li", block(word))),
      ),
    facts({ stdin: stdin !== undefined && block(stdin), content: content !== undefined && block(content) }),
    Object.keys(rest).length > 0 && jsonBlock(rest),
  );
}
