// Polls the job and keeps the page up to date.

import { drawChart } from "./chart.js";
import { html, show } from "./dom.js";
import { Graph } from "./graph.js";
import { hasEnded, matches, rateOf, stalls } from "./job.js";
import * as panels from "./panels.js";
import { ZOOM_STEP } from "./viewport.js";

const POLL_MILLIS = 1000;
/** Figures are stale once they are this old, even if no request has failed yet. */
const STALE_MILLIS = 4 * POLL_MILLIS;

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
  /** When `job` came, by `Date.now()`. */
  heardAt: 0,
};

/** @param {string} path */
async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(10 * POLL_MILLIS) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

async function refresh() {
  try {
    // The server outlasts its job for a moment if it knows that a page is watching.
    state.job = await get("api/job?page");
    state.heardAt = Date.now();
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
  const search = part("search").value;
  renderStatus();
  show(part("tiles"), panels.tiles(job));
  show(part("findings"), panels.findings(job));
  show(part("detail"), panels.detail(job, job.operators[selected - 1] ?? mostTelling(job)));
  show(part("metrics"), panels.metrics(job));
  show(part("watermarks"), panels.watermarks(job));
  show(part("operator-table"), panels.operators(job, selected, search));
  graph.draw(job, selected, search);
  if (state.history) renderChart(job, state.history);
}

/** The last figures of a job that has ended stay true, so they are never stale. */
function renderStatus() {
  const { job, heardAt, isConnected } = state;
  if (!job) return;
  const age = Date.now() - heardAt;
  const isStale = (!hasEnded(job) || job.status === "restarting") && (!isConnected || age >= STALE_MILLIS);
  document.title = `${job.name} · ${isStale ? "disconnected" : job.status}`;
  document.body.classList.toggle("stale", isStale);
  show(part("heading"), panels.heading(job, isStale));
  show(part("stale"), isStale && panels.staleness(age / 1000));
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

/** @param {number | null} id @param {boolean} reveals Whether to bring its box and its details into view. */
function select(id, reveals) {
  state.selected = id;
  render();
  if (id && reveals) {
    graph.reveal(id);
    part("detail").scrollIntoView({ block: "nearest" });
  }
  refresh();
}

/** Choosing the chosen operator again goes back to the whole job. @param {Event} event */
function onChoice(event) {
  const id = Number(event.target.closest("[data-select]")?.dataset.select);
  if (id) select(id === state.selected ? null : id, !event.target.closest("#graph"));
}

/** @param {KeyboardEvent} event */
function onGraphKey(event) {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  onChoice(event);
}

/** Enter chooses the first match. @param {KeyboardEvent} event */
function onSearchKey(event) {
  const found = event.key === "Enter" && state.job?.operators.find((operator) => matches(operator, event.target.value));
  if (found) select(found.id, true);
}

async function poll() {
  // A tab that nobody sees costs the job nothing.
  if (!document.hidden || !state.job) await refresh().catch(reportError);
  setTimeout(poll, POLL_MILLIS);
}

addEventListener("click", onChoice);
addEventListener("resize", render);
part("graph").addEventListener("keydown", onGraphKey);
part("search").addEventListener("input", render);
part("search").addEventListener("keydown", onSearchKey);
part("zoom-in").addEventListener("click", () => graph.viewport.zoom(ZOOM_STEP));
part("zoom-out").addEventListener("click", () => graph.viewport.zoom(1 / ZOOM_STEP));
part("zoom-fit").addEventListener("click", () => graph.viewport.fit());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// A request may hang, and the age of the figures must go on rising meanwhile.
setInterval(() => document.hidden || renderStatus(), POLL_MILLIS);
poll();
