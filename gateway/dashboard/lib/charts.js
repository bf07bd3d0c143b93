// Plots, as SVG that takes its colours from the page.
import { h, svg } from "./dom.js";

const [WIDTH, HEIGHT] = [600, 160];

function roundUp(value) {
  const step = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 4, 6, 8, 10].map((times) => times * step).find((top) => top >= value);
}

function moment(start, withDay) {
  return new Date(start).toLocaleString([], {
    weekday: withDay ? "short" : undefined,
    hour: "2-digit",
    minute: "2-digit",
  });
}

/** `series` is a list of { name, style, value(period) }; `draw` makes the marks of one of them. */
function plot(title, periods, series, show, draw) {
  const top = roundUp(
    Math.max(...series.flatMap(({ value }) => periods.map((period) => value(period) ?? 0))),
  );
  const slot = WIDTH / periods.length;
  const y = (value) => HEIGHT * (1 - value / top);
  const withDay = Date.parse(periods.at(-1).start) - Date.parse(periods[0].start) > 3600e3;
  const hovers = periods.map((period, index) => {
    const values = series.map(
      ({ name, value }) => `${name}: ${value(period) === undefined ? "none" : show(value(period))}`,
    );
    const box = { x: index * slot, y: 0, width: slot, height: HEIGHT };
    return svg("rect.hover", box, svg("title", [moment(period.start, withDay), ...values].join("\n")));
  });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title },
    [0, HEIGHT / 2, HEIGHT].map((level) => svg("path.rule", { d: `M0 ${level}H${WIDTH}` })),
    series.map(({ style, value }) => svg(`g.${style}`, draw(periods.map(value), slot, y))),
    hovers,
  );
  const marks = [periods[0], periods[periods.length >> 1], periods.at(-1)];
  return h(
    "figure.plot",
    h(
      "figcaption",
      series.map(({ name, style }) => h(`span.legend.${style}`, name)),
    ),
    h(
      "div.levels",
      [top, top / 2, 0].map((level) => h("span", show(level))),
    ),
    picture,
    h(
      "div.moments",
      marks.map(({ start }) => h("span", moment(start, withDay))),
    ),
  );
}

export function columnPlot(title, periods, series, show) {
  return plot(title, periods, series, show, (values, slot, y) =>
    values.map((value, index) =>
      svg("rect", { x: (index + 0.15) * slot, width: 0.7 * slot, y: y(value), height: HEIGHT - y(value) }),
    ),
  );
}

/** A period without a value breaks the line. */
export function linePlot(title, periods, series, show) {
  return plot(title, periods, series, show, (values, slot, y) => {
    const steps = values.map((value, index) =>
      value === undefined
        ? ""
        : `${values[index - 1] === undefined ? "M" : "L"}${(index + 0.5) * slot} ${y(value)}h0.01`,
    );
    return svg("path.line", { d: steps.join("") });
  });
}

/** `rows` is a list of [label, number], largest first. */
export function barList(rows, show) {
  const bars = rows.map(([label, value]) => [
    label,
    h("meter", { value, max: rows[0][1] }),
    h("span", show(value)),
  ]);
  return h("div.bars", bars);
}
