// Polls the job and keeps the page up to date.

import { drawChart } from "./chart.js";
import { html, show } from "./dom.js";
import { Graph } from "./graph.js";
import { rateOf, stalls } from "./job.js";
import * as panels from "./panels.js";

const POLL_MILLIS = 1000;
const ZOOM_STEP = 1.3;

/** @param {string} id */
const part = (id) => document.getElementById(id);
const graph = new Graph(part("graph"));

const state = {
  /** @type {import("./job.js").Job | null} */
  job: null,
  /** The answer of `api/history`, and the operator that it is for. */
  history: null,
  /** @type {number | null} The id of the operator that the user has chosen. */
  selected: null,
  isConnected: true,
};

/** @param {string} path */
async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(10 * POLL_MILLIS) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

async function refresh() {
  try {
    state.job = await get("api/job");
    // Another job may have taken over the port.
    if (state.selected > state.job.operators.length) state.selected = null;
    const operator = state.selected;
    state.history = { operator, ...(await get(operator ? `api/history/${operator}` : "api/history")) };
    state.isConnected = true;
  } catch {
    state.isConnected = false;
  }
  render();
}

/** The operator to show while the user has chosen none. @param {import("./job.js").Job} job */
function mostTelling(job) {
  const slowest = job.bottleneck && job.chains[job.bottleneck.chain - 1].operators[0];
  const id = job.error?.operator ?? slowest ?? stalls(job)[0]?.id;
  return id ? job.operators[id - 1] : job.operators.reduce((a, b) => (rateOf(b) > rateOf(a) ? b : a));
}

function render() {
  const { job, selected } = state;
  if (!job) return;
  document.title = `${job.name} · ${job.status}`;
  show(part("heading"), panels.heading(job, state.isConnected));
  show(part("tiles"), panels.tiles(job));
  show(part("findings"), panels.findings(job));
  show(part("detail"), panels.detail(job, job.operators[selected - 1] ?? mostTelling(job)));
  show(part("watermarks"), panels.watermarks(job));
  show(part("operators"), panels.operators(job, selected));
  graph.draw(job, selected);
  if (state.history) renderChart(job, state.history);
}

function renderChart(job, history) {
  const operator = job.operators[history.operator - 1];
  const series = [
    operator?.role !== "source" && { side: "in", label: operator ? "in" : "read", rates: history.rate_in },
    operator?.role !== "sink" && { side: "out", label: operator ? "out" : "written", rates: history.rate_out },
  ].filter(Boolean);
  show(
    part("chart-head"),
    html("h2", {}, "Records a second"),
    html("span.muted", {}, operator?.name ?? "the whole job"),
    html("div.legend", {}, series.map(({ side, label }) => html("span", {}, html(`i.${side}`), label))),
  );
  drawChart(part("chart"), history.elapsed, series);
}

/** Choosing the chosen operator again goes back to the whole job. @param {Event} event */
function select(event) {
  const id = Number(event.target.closest("[data-select]")?.dataset.select);
  if (!id) return;
  state.selected = id === state.selected ? null : id;
  render();
  refresh();
}

async function poll() {
  // A tab that nobody sees costs the job nothing.
  if (!document.hidden || !state.job) await refresh().catch(reportError);
  setTimeout(poll, POLL_MILLIS);
}

addEventListener("click", select);
addEventListener("resize", render);
part("graph").addEventListener("keydown", (event) => event.key === "Enter" && select(event));
part("zoom-in").addEventListener("click", () => graph.viewport.zoom(ZOOM_STEP));
part("zoom-out").addEventListener("click", () => graph.viewport.zoom(1 / ZOOM_STEP));
part("zoom-fit").addEventListener("click", () => graph.viewport.fit());
poll();
