// Draws the job's graph.

import { show, svg } from "./dom.js";
import { exact, fileAndLine, rate, short } from "./format.js";
import { layOut } from "./layout.js";
import { STATES, busiest, marksOf, rateOf } from "./job.js";
import { Viewport } from "./viewport.js";

const ROOMY = { width: 150, height: 72, gap: 22, padding: 11, label: 84 };
const DENSE = { width: 96, height: 34, gap: 14, padding: 7, label: 56 };
/** A job with more operators is drawn densely. */
const FEW = 24;

const ruler = document.createElement("canvas").getContext("2d");

/** @param {string} text @param {string} font A weight and a size. */
function measure(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

/** Cuts `text` down to `width`. */
function clip(text, font, width) {
  if (measure(text, font) <= width) return text;
  const letters = [...text].slice(0, width / 3);
  while (letters.length && measure(`${letters.join("")}…`, font) > width) letters.pop();
  return `${letters.join("").trimEnd()}…`;
}

export class Graph {
  /** @param {SVGSVGElement} element */
  constructor(element) {
    this.element = element;
    this.viewport = new Viewport(element);
  }

  /** @param {import("./job.js").Job} job @param {number | null} selected */
  draw(job, selected) {
    const shape = JSON.stringify([
      this.viewport.room(),
      job.operators.map(({ name, chain }) => [name, chain]),
      job.edges.map(({ from, to, tag, partitioner }) => [from, to, tag, partitioner]),
    ]);
    if (shape !== this.shape) this.arrange(job);
    this.shape = shape;
    const marks = marksOf(job);
    this.element.classList.toggle("dense", this.size === DENSE);
    show(
      this.element,
      this.links.map((link, index) => this.link(job, link, this.layout.links[index])),
      job.operators.map((operator) => this.operator(job, operator, marks.get(operator.id), operator.id === selected)),
    );
  }

  arrange(job) {
    this.size = job.operators.length > FEW ? DENSE : ROOMY;
    // Edges between the same two operators are drawn as one.
    const pairs = Map.groupBy(job.edges.keys(), (index) => `${job.edges[index].from} ${job.edges[index].to}`);
    this.links = [...pairs.values()].map((indices) => this.describe(job, indices));
    this.layout = layOut(job.operators.length, this.links, this.size, this.viewport.room());
    this.viewport.fit(this.layout);
  }

  describe(job, indices) {
    const edges = indices.map((index) => job.edges[index]);
    const [from, to] = [edges[0].from - 1, edges[0].to - 1];
    const distinct = (words) => [...new Set(words.filter(Boolean))].join(" + ");
    const tag = clip(distinct(edges.map((edge) => edge.tag)), "500 10px", this.size.label);
    const partitioner = distinct(edges.map((edge) => edge.partitioner !== "FORWARD" && edge.partitioner.toLowerCase()));
    const caption = [tag, partitioner].filter(Boolean).join(" · ");
    const labelWidth = Math.max(measure(caption, "500 10px") + 4, this.size === DENSE ? 36 : 44);
    const isFused = job.operators[from].chain === job.operators[to].chain;
    return { from, to, indices, caption, isFused, labelWidth, labelHeight: this.size === DENSE ? 26 : 28 };
  }

  link(job, { indices, to, caption, isFused }, { path, label }) {
    const edges = indices.map((index) => job.edges[index]);
    const total = edges.some((edge) => edge.rate === null) ? null : edges.reduce((sum, edge) => sum + edge.rate, 0);
    const tip = edges.map((edge) => {
      const records = edge.records === null ? null : `${exact(edge.records)} records`;
      return [edge.tag, edge.record_type, edge.partitioner, records].filter(Boolean).join(" · ");
    });
    const { x, y, width } = this.layout.operators[to];
    return svg(
      "g.link",
      { class: { fused: isFused, still: total === 0 } },
      svg("title", {}, tip.join("\n")),
      svg("path.line", { d: path }),
      !isFused && svg("path.arrow", { d: `M${x - width / 2},${y}l-7,-4v8z` }),
      total !== null && svg("text.rate", { x: label.x - 1, y: label.y - 6 }, rate(total)),
      caption && svg("text.caption", { x: label.x - 1, y: label.y + 13 }, caption),
    );
  }

  operator(job, operator, mark, isSelected) {
    const { x, y, width, height } = this.layout.operators[operator.id - 1];
    const [pad, isDense] = [this.size.padding, this.size === DENSE];
    const parallelism = `×${operator.subtasks.length}`;
    const font = isDense ? "600 12px" : "600 13px";
    const name = clip(operator.name, font, width - 2 * pad - measure(parallelism, "400 11px") - 3);
    const baseline = isDense ? 19 : 22;
    return svg(
      "g.operator",
      {
        class: { selected: isSelected, [operator.role]: true, marked: mark, [mark?.kind]: mark },
        transform: `translate(${x - width / 2},${y - height / 2})`,
        "data-select": operator.id,
        tabindex: 0,
        role: "button",
      },
      svg("title", {}, `${operator.name}\n${operator.kind} at ${operator.place}\n${rate(rateOf(operator))}`),
      svg("rect.box", { width, height, rx: isDense ? 6 : 9 }),
      svg("text.name", { x: pad, y: baseline }, name),
      svg("text.parallelism", { x: width - pad, y: baseline }, parallelism),
      !isDense && this.details(operator),
      timeBar(busiest(job.chains[operator.chain - 1]), pad, height - (isDense ? 9 : 12), width - 2 * pad),
      mark?.label && badge(mark.label, width / 2),
    );
  }

  details(operator) {
    const { width, padding } = this.size;
    const records = operator.role === "source" ? `${short(operator.records_out)} read` : `${short(operator.records_in)} in`;
    const keys = operator.keys === null ? "" : ` · ${short(operator.keys)} keys`;
    const origin = operator.name === operator.kind ? fileAndLine(operator.place) : operator.kind;
    return [
      svg("text.origin", { x: padding, y: 37 }, clip(origin, "400 11px", width - 2 * padding)),
      svg("text.counts", { x: padding, y: 53 }, records + keys),
    ];
  }
}

function timeBar(shares, x, y, width) {
  let start = x;
  const parts = STATES.slice(0, 2).map((state) => {
    const part = svg(`rect.${state}`, { x: start, y, width: width * shares[state], height: 4, rx: 2 });
    start += width * shares[state];
    return part;
  });
  return [svg("rect.idle", { x, y, width, height: 4, rx: 2 }), parts];
}

/** @param {string} label @param {number} middle */
function badge(label, middle) {
  const width = measure(label, "600 10px") + 14;
  return svg(
    "g.badge",
    {},
    svg("rect", { x: middle - width / 2, y: -10, width, height: 15, rx: 7.5 }),
    svg("text", { x: middle, y: 1 }, label),
  );
}
