// Draws the job's graph.

import { show, svg } from "./dom.js";
import { exact, fileAndLine, rate, short } from "./format.js";
import { READABLE, layOut } from "./layout.js";
import { STATES, busiest, marksOf, matches, rateOf } from "./job.js";
import { Viewport } from "./viewport.js";

const ROOMY = { width: 150, height: 72, gap: 22, padding: 11, label: 84 };
const DENSE = { width: 96, height: 34, gap: 14, padding: 7, label: 56 };
/** A job with more operators is drawn densely. */
const FEW = 24;
/** Boxes grow to fit the job's longest name: up to this width, and then up to this many lines. */
const WIDEST = 190;
const MOST_LINES = 3;
const LINE_HEIGHT = 15;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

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

/** Breaks `text` into lines, between words where it can. Too long a text loses its middle, as names often differ at their ends. */
function wrap(text, font, width) {
  const words = text.split(/(?<=[\s_./:-])/).flatMap((word) => (measure(word, font) <= width ? [word] : [...word]));
  const lines = [""];
  for (const word of words) {
    if (measure((lines.at(-1) + word).trimEnd(), font) > width) lines.push("");
    lines[lines.length - 1] += word;
  }
  if (lines.length <= MOST_LINES) return lines;
  let end = "";
  while (measure(`…${words.at(-1)}${end}`, font) <= width) end = words.pop() + end;
  return [...lines.slice(0, MOST_LINES - 1), `…${end || lines.at(-1)}`];
}

const parallelismOf = (operator) => `×${operator.subtasks.length}`;

export class Graph {
  /** @param {SVGSVGElement} element */
  constructor(element) {
    this.element = element;
    this.viewport = new Viewport(element);
    element.addEventListener("keydown", (event) => this.onKey(event));
    element.addEventListener("focusin", (event) => this.onFocus(event));
    addEventListener("keydown", () => (this.scrolled = scrollY), { capture: true });
  }

  /** @param {import("./job.js").Job} job @param {number | null} selected @param {string} search */
  draw(job, selected, search) {
    const shape = JSON.stringify([
      // A phone's height changes as it scrolls, which must not undo the zoom.
      this.viewport.room().width,
      job.operators.map(({ name, chain }) => [name, chain]),
      job.edges.map(({ from, to, tag, partitioner }) => [from, to, tag, partitioner]),
    ]);
    if (shape !== this.shape) this.arrange(job);
    this.shape = shape;
    const marks = marksOf(job);
    this.element.classList.toggle("dense", this.isDense);
    show(
      this.element,
      this.links.map((link, index) => this.link(job, link, this.layout.links[index])),
      job.operators.map((operator) => this.operator(job, operator, marks.get(operator.id), { selected: operator.id === selected, unmatched: !matches(operator, search) })),
    );
  }

  /** Brings an operator into view, large enough to read. @param {number} id */
  reveal(id) {
    this.viewport.reveal(this.layout.operators[id - 1], READABLE);
  }

  /** Follows the keyboard. A box that the mouse has focused must stay under it. @param {FocusEvent} event */
  onFocus({ target }) {
    if (!target.matches(".operator:focus-visible")) return;
    this.viewport.reveal(this.layout.operators[target.dataset.select - 1]);
    // The browser has already scrolled the page to where the box was, outside the graph.
    scrollTo({ top: this.scrolled });
    this.scrolled = undefined;
    target.scrollIntoView({ block: "nearest" });
  }

  /** An arrow moves the focus to the nearest operator in its direction. @param {KeyboardEvent} event */
  onKey(event) {
    const [arrow, from] = [ARROWS[event.key], this.layout.operators[event.target.dataset.select - 1]];
    if (!arrow || !from || event.altKey || event.metaKey) return;
    event.preventDefault();
    const cost = ({ x, y }) => {
      const [dx, dy] = [x - from.x, y - from.y];
      const [ahead, aside] = [dx * arrow[0] + dy * arrow[1], Math.abs(dx * arrow[1] + dy * arrow[0])];
      return ahead > 1 ? ahead + 3 * aside : Infinity;
    };
    const costs = this.layout.operators.map(cost);
    const least = Math.min(...costs);
    if (least < Infinity) this.element.querySelector(`[data-select="${costs.indexOf(least) + 1}"]`).focus();
  }

  arrange(job) {
    this.isDense = job.operators.length > FEW;
    this.fitNames(job, this.isDense ? DENSE : ROOMY);
    // Edges between the same two operators are drawn as one.
    const pairs = Map.groupBy(job.edges.keys(), (index) => `${job.edges[index].from} ${job.edges[index].to}`);
    this.links = [...pairs.values()].map((indices) => this.describe(job, indices));
    this.layout = layOut(job.operators.length, this.links, this.size, this.viewport.room());
    this.viewport.fit(this.layout);
  }

  fitNames({ operators }, least) {
    const font = this.isDense ? "600 12px" : "600 13px";
    const margin = 2 * least.padding + Math.max(...operators.map((each) => measure(parallelismOf(each), "400 11px"))) + 3;
    const longest = Math.max(...operators.map(({ name }) => measure(name, font)));
    const width = Math.max(least.width, Math.min(Math.ceil(longest + margin) + 1, WIDEST));
    this.names = operators.map(({ name }) => wrap(name, font, width - margin));
    const growth = LINE_HEIGHT * (Math.max(...this.names.map((lines) => lines.length)) - 1);
    this.size = { ...least, width, height: least.height + growth };
  }

  describe(job, indices) {
    const edges = indices.map((index) => job.edges[index]);
    // The way back in a loop is laid out as a link from the loop's head, and has its arrow at that end.
    const isBack = edges[0].from > edges[0].to;
    const [from, to] = (isBack ? [edges[0].to, edges[0].from] : [edges[0].from, edges[0].to]).map((id) => id - 1);
    const distinct = (words) => [...new Set(words.filter(Boolean))].join(" + ");
    const tag = clip(distinct(edges.map((edge) => edge.tag)), "500 10px", this.size.label);
    const partitioner = distinct(edges.map((edge) => edge.partitioner !== "FORWARD" && edge.partitioner.toLowerCase()));
    const caption = [tag, partitioner].filter(Boolean).join(" · ");
    const labelWidth = Math.max(measure(caption, "500 10px") + 4, this.isDense ? 36 : 44);
    const isFused = job.operators[from].chain === job.operators[to].chain;
    return { from, to, indices, caption, isBack, isFused, labelWidth, labelHeight: this.isDense ? 26 : 28 };
  }

  link(job, { indices, from, to, caption, isBack, isFused }, { path, label }) {
    const edges = indices.map((index) => job.edges[index]);
    const total = edges.some((edge) => edge.rate === null) ? null : edges.reduce((sum, edge) => sum + edge.rate, 0);
    const tip = edges.map((edge) => {
      const records = edge.records === null ? null : `${exact(edge.records)} records`;
      return [edge.tag, edge.record_type, edge.partitioner, records].filter(Boolean).join(" · ");
    });
    const { x, y, width } = this.layout.operators[isBack ? from : to];
    const arrow = isBack ? `M${x + width / 2},${y}l7,-4v8z` : `M${x - width / 2},${y}l-7,-4v8z`;
    return svg(
      "g.link",
      { class: { back: isBack, fused: isFused, still: total === 0, failed: indices.some((index) => job.error?.edges.includes(index)) } },
      svg("title", {}, tip.join("\n")),
      svg("path.line", { d: path }),
      !isFused && svg("path.arrow", { d: arrow }),
      total !== null && svg("text.rate", { x: label.x - 1, y: label.y - 6 }, rate(total)),
      caption && svg("text.caption", { x: label.x - 1, y: label.y + 13 }, caption),
    );
  }

  operator(job, operator, mark, classes) {
    const { x, y, width, height } = this.layout.operators[operator.id - 1];
    const [pad, isDense] = [this.size.padding, this.isDense];
    const baseline = isDense ? 19 : 22;
    return svg(
      "g.operator",
      {
        class: { ...classes, [operator.role]: true, marked: mark, [mark?.kind]: mark },
        transform: `translate(${x - width / 2},${y - height / 2})`,
        "data-select": operator.id,
        tabindex: 0,
        role: "button",
        "aria-label": operator.name,
        "aria-pressed": classes.selected,
      },
      svg("title", {}, `${operator.name}\n${operator.kind} at ${operator.place}\n${rate(rateOf(operator))}`),
      svg("rect.box", { width, height, rx: isDense ? 6 : 9 }),
      svg("text.name", {}, this.names[operator.id - 1].map((line, index) => svg("tspan", { x: pad, y: baseline + index * LINE_HEIGHT }, line))),
      svg("text.parallelism", { x: width - pad, y: baseline }, parallelismOf(operator)),
      !isDense && this.details(operator),
      timeBar(busiest(job.chains[operator.chain - 1]), pad, height - (isDense ? 9 : 12), width - 2 * pad),
      mark?.label && badge(mark.label, width / 2),
    );
  }

  details(operator) {
    const { width, height, padding } = this.size;
    const records = operator.role === "source" ? `${short(operator.records_out)} read` : `${short(operator.records_in)} in`;
    const keys = operator.keys === null ? "" : ` · ${short(operator.keys)} keys`;
    const origin = operator.name === operator.kind ? fileAndLine(operator.place) : operator.kind;
    return [
      svg("text.origin", { x: padding, y: height - 35 }, clip(origin, "400 11px", width - 2 * padding)),
      svg("text.counts", { x: padding, y: height - 19 }, records + keys),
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
