// The parts of the page that are text and tables. Each function gives the children of one.

import { html } from "./dom.js";
import { duration, exact, fileAndLine, finePercent, instant, isDate, percent, rate, short, size } from "./format.js";
import { STATES, busiest, hasEnded, matches, mindsTime, stalls } from "./job.js";

/** @typedef {import("./job.js").Job} Job @typedef {import("./job.js").Operator} Operator */

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const plural = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
const lagsOf = (operator) => Object.entries(operator.source?.lag ?? {});

/** An operator's name, which selects it. */
const mention = (job, id) => html("button.mention", { "data-select": id }, job.operators[id - 1].name);
const separated = (items, separator) => items.flatMap((item, index) => (index ? [separator, item] : [item]));

/** @param {Job} job @param {boolean} isStale */
export function heading(job, isStale) {
  const status = isStale ? "disconnected" : job.status;
  const threads = Math.max(...job.chains.map((chain) => chain.subtasks.length));
  const facts = [duration(job.elapsed), plural(job.operators.length, "operator"), plural(threads, "thread")];
  return [
    html("h1", {}, job.name),
    html(`span.status.${status}`, {}, status),
    html("span.muted", {}, facts.join(" · ")),
    job.progress !== null && [
      html("progress", { value: job.progress, "aria-label": "Input read" }),
      html("span.muted", {}, `${Math.floor(job.progress * 100)}% read`),
    ],
  ];
}

/** @param {number} age The seconds since the last answer. */
export function staleness(age) {
  return finding("disconnected", "No answer from the job", `These figures are ${duration(age)} old. The job may have died, or be out of reach.`);
}

/** @param {Job} job */
export function tiles(job) {
  const tile = (name, title, value, note, isAlarming = false) =>
    html("div.tile.card", { id: name, class: { alarming: isAlarming } }, html("h2", {}, title), html("strong", {}, value), html("span.muted", {}, note));
  const { checkpoint } = job;
  const stateful = job.operators.filter((operator) => operator.keys !== null);
  const lags = job.operators.flatMap(lagsOf).map(([, lag]) => lag);
  const average = hasEnded(job) ? ", on average" : "";
  const shareOfRead = (count) => (count ? `${finePercent(count / Math.max(job.records_read, 1))} of read` : "none");
  return [
    tile("read", `Read${average}`, rate(job.rate_read), plural(job.records_read, "record")),
    tile("written", `Written${average}`, rate(job.rate_written), plural(job.records_written, "record")),
    tile("keys", "Keys in state", short(sum(stateful.map((each) => each.keys))), `in ${plural(stateful.length, "operator")}`),
    tile("late", "Late records", short(job.late), shareOfRead(job.late), job.late > 0),
    tile("bad", "Bad records", short(job.bad_records), shareOfRead(job.bad_records), job.bad_records > 0),
    lags.length > 0 && tile("lag", "Waiting to be read", short(sum(lags)), `in ${plural(lags.length, "partition")}`),
    job.restarts > 0 && tile("restarts", "Restarts", exact(job.restarts), "figures count from the last", true),
    job.resumed_from !== null && tile("resumed", "Resumed from checkpoint", exact(job.resumed_from), "records count from there"),
    checkpoint && [
      tile("checkpoint", `Checkpoint ${exact(checkpoint.number)}`, size(checkpoint.bytes), `${duration(checkpoint.age)} ${hasEnded(job) ? "before the end" : "ago"}`),
      tile("pause", "Checkpoint took", duration(checkpoint.duration), `sources paused ${duration(checkpoint.pause)}`),
    ],
  ];
}

const finding = (kind, title, ...text) => html(`div.finding.${kind}`, {}, html("h2", {}, title), html("p", {}, text));

/** @param {Job} job */
export function findings(job) {
  const [worst, ...alsoSkewed] = job.operators.filter((each) => each.skew).sort((a, b) => b.records_in - a.records_in);
  return [
    job.error && failure(job, job.error),
    job.bottleneck && bottleneck(job, job.bottleneck),
    stalls(job).map((operator) => stall(job, operator)),
    worst && skew(job, worst, alsoSkewed.length),
  ];
}

function failure(job, { operator, edges, message }) {
  const culprit = edges.length > 0 ? ["The split after ", mention(job, job.edges[edges[0]].from)] : "The job";
  const withheld = [operator ? mention(job, operator) : culprit, " failed. Its own output has the cause, which may quote a record."];
  return finding("failed", job.status === "restarting" ? "The job failed, and will restart" : "The job failed", message === null ? withheld : html("code", {}, message));
}

function bottleneck(job, { chain, subtask, busy }) {
  const { operators, subtasks } = job.chains[chain - 1];
  const names = separated(operators.map((id) => mention(job, id)), " → ");
  const verb = hasEnded(job) ? "was" : "is";
  if (job.operators[operators[0] - 1].kind.startsWith("map_async") && busy < 0.5) {
    return finding("bottleneck", "Bottleneck", names, ` ${verb} waiting for its futures, and holding up its input.`);
  }
  const where = subtasks.length > 1 ? ` in subtask ${subtask}` : "";
  const load = ` ${verb} busy ${percent(busy)} of the time${where}`;
  // Any operator of a loop may be the slow one, so all are named.
  return finding("bottleneck", "Bottleneck", operators.length > 1 ? [`One loop of ${operators.length} operators`, load, ": ", names] : [names, load], ".");
}

function stall(job, { id, watermark }) {
  const title = watermark.time === null ? "No watermark yet" : "Stalled watermark";
  return finding("stalled", title, mention(job, id), ` has waited ${duration(watermark.still_for)} for `, holder(job, watermark.held_by), ", which is silent.");
}

function skew(job, { id, skew: { share }, subtasks }, others) {
  const also = others > 0 && ` ${plural(others, "other operator")} ${others > 1 ? "are" : "is"} skewed too.`;
  return finding("skewed", "Skew", mention(job, id), ` has ${percent(share)} of its ${hasEnded(job) ? "" : "latest "}records in one of ${subtasks.length} subtasks.`, also);
}

/** The input that holds a watermark back, as closely as it is known. */
function holder(job, { operator, subtask, source, split }) {
  const input = job.operators[(source ?? operator) - 1];
  const part = split === null ? input.subtasks.length > 1 && `, subtask ${subtask}` : [", ", html("code", {}, split)];
  return [mention(job, input.id), part];
}

/** A column is its title, a function from a row to its cell's content, and optionally a class. */
function table(rows, columns, rowAttributes = () => ({})) {
  const shown = columns.filter(Boolean);
  const line = (tag, content) => shown.map((column) => html(column[2] ? `${tag}.${column[2]}` : tag, {}, content(column)));
  const body = rows.map((row, index) => html("tr", rowAttributes(row), line("td", ([, cell]) => cell(row, index))));
  return html("div.scroll", {}, html("table", {}, html("thead", {}, html("tr", {}, line("th", ([title]) => title))), html("tbody", {}, body)));
}

const head = (title, ...rest) => html("div.card-head", {}, html("h2", {}, title), rest);
const count = (number) => (number ? exact(number) : html("span.faint", {}, number === null ? "–" : "0"));
const part = (kind, share) => html(`i.${kind}`, { style: `width: ${(100 * share).toFixed(1)}%` });

/** @param {import("./job.js").Shares} shares */
function timeBar(shares) {
  const title = STATES.map((state) => `${percent(shares[state])} ${state}`).join(", ");
  const bar = html("span.bar", {}, part("busy", shares.busy), part("backpressured", shares.backpressured));
  return html("span.gauge", { title }, bar, html("span.share", {}, percent(shares.busy)));
}

/** The subtasks of one operator. @param {Job} job @param {Operator} operator */
export function detail(job, operator) {
  const { subtasks, source } = operator;
  const chain = job.chains[operator.chain - 1];
  const records = (subtask) => (source ? subtask.records_out : subtask.records_in);
  const most = Math.max(1, ...subtasks.map(records));
  const load = (subtask, index) => {
    const bar = html("span.bar", {}, part(operator.skew?.subtask === index ? "skewed" : "records", records(subtask) / most));
    return html("span.gauge", {}, bar, html("span.records", {}, exact(records(subtask))));
  };
  const types = new Set(job.edges.filter((edge) => (source ? edge.from : edge.to) === operator.id).map((edge) => edge.record_type));
  const fellows = chain.operators.filter((id) => id !== operator.id).map((id) => mention(job, id));
  const facts = [
    [source ? "Gives" : "Takes", separated([...types].map((type) => html("code", {}, type)), ", ")],
    fellows.length > 0 && ["Shares its time with", separated(fellows, ", ")],
    operator.watermark && ["Watermark", instant(operator.watermark.time)],
    operator.watermark?.held_by && ["Held by", holder(job, operator.watermark.held_by)],
    source?.progress && ["Read", `${exact(source.progress.done)} of ${exact(source.progress.total)} ${source.progress.unit}`],
    source?.bad_records > 0 && ["Bad records", exact(source.bad_records)],
    ...lagsOf(operator).map(([split, lag]) => [split, `${plural(lag, "record")} waiting`]),
  ];
  return [
    head(operator.name, html("span.muted", {}, operator.name === operator.kind ? operator.place : `${operator.kind} at ${operator.place}`)),
    table(subtasks, [
      ["Subtask", (_, index) => index],
      [source ? "Records read" : "Records in", load, "wide"],
      operator.keys !== null && ["Keys", (subtask) => count(subtask.keys), "number"],
      operator.late > 0 && ["Late", (subtask) => count(subtask.late), "number"],
      ["Busy", (_, index) => timeBar(chain.subtasks[index]), "wide"],
    ]),
    html("dl", {}, facts.filter(Boolean).map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, value)))),
  ];
}

/** A number of the user's, which the API gives as null if it is not finite. */
const measured = (number) => (number === null ? "not finite" : number.toLocaleString("en", { maximumSignificantDigits: 6 }));

/** The bucket that this share of a histogram's values reach, as in `99% ≤ 250`. */
function quantile({ bounds, counts, value }, share) {
  let seen = 0;
  const bucket = counts.findIndex((count) => (seen += count) >= share * value);
  return bucket < bounds.length ? `${percent(share)} ≤ ${measured(bounds[bucket])}` : `over ${percent(1 - share)} > ${measured(bounds.at(-1))}`;
}

function spread(metric) {
  const { kind, value, sum, bounds, subtasks } = metric;
  if (kind === "gauge" && subtasks.length > 1) {
    const finite = subtasks.filter((each) => each !== null);
    const range = finite.length > 0 ? `, from ${measured(Math.min(...finite))} to ${measured(Math.max(...finite))}` : "";
    return `the sum of ${subtasks.length} subtasks${range}`;
  }
  if (kind !== "histogram" || value === 0) return null;
  const quantiles = bounds.length > 0 ? [0.5, 0.99].map((share) => quantile(metric, share)) : [];
  return [`mean ${measured(sum === null ? null : sum / value)}`, ...quantiles].join(", ");
}

/** The job's own counters, gauges and histograms. @param {Job} job */
export function metrics(job) {
  const name = ({ name, labels }) => [name, Object.entries(labels).map(([label, value]) => [" ", html("code", {}, `${label}=${value}`)])];
  return job.metrics.length > 0 && [
    head("The job's own metrics"),
    table(job.metrics, [
      ["Name", name],
      ["Operator", ({ operators }) => separated(operators.map((id) => mention(job, id)), ", ")],
      ["Kind", ({ kind }) => html("span.muted", {}, kind)],
      ["Value or count", ({ kind, value }) => (kind === "gauge" ? measured(value) : exact(value)), "number"],
      ["A second", ({ rate }) => (rate === null ? count(null) : short(rate)), "number"],
      ["Spread", spread],
    ]),
  ];
}

/** @param {Job} job */
export function watermarks(job) {
  const rows = job.operators.filter(mindsTime);
  const stillFor = ({ stalled, still_for }) => (still_for < 1 ? "moving" : html("span", { class: { warning: stalled } }, `still for ${duration(still_for)}`));
  return rows.length > 0 && [
    head("Watermarks", html("span.muted", {}, "A window fires when its watermark reaches its end")),
    table(rows, [
      ["Operator", ({ id }) => mention(job, id), "name"],
      ["Watermark", ({ watermark }) => instant(watermark.time)],
      ["Behind the clock", ({ watermark }) => (isDate(watermark.time) ? duration(watermark.lag) : "–")],
      ["State", ({ watermark }) => stillFor(watermark)],
      ["Held by", ({ watermark }) => (watermark.held_by ? holder(job, watermark.held_by) : "nothing: its input is idle"), "name"],
    ]),
  ];
}

/** @param {Job} job @param {number | null} selected @param {string} search */
export function operators(job, selected, search) {
  const unless = (role, cell) => (operator) => (operator.role === role ? count(null) : cell(operator));
  const columns = [
    ["Operator", ({ id }) => mention(job, id), "name"],
    ["Written at", ({ place }) => html("span.muted", { title: place }, fileAndLine(place))],
    ["Chain", ({ chain }) => chain, "number"],
    ["Subtasks", ({ subtasks }) => subtasks.length, "number"],
    ["In", unless("source", (each) => count(each.records_in)), "number"],
    ["Out", unless("sink", (each) => count(each.records_out)), "number"],
    ["In a second", unless("source", (each) => short(each.rate_in)), "number"],
    ["Out a second", unless("sink", (each) => short(each.rate_out)), "number"],
    ["Keys", ({ keys }) => count(keys), "number"],
    ["Late", ({ late }) => count(late), "number"],
    ["Busy, of its chain", ({ chain }) => timeBar(busiest(job.chains[chain - 1]))],
  ];
  const rows = job.operators.filter((operator) => matches(operator, search));
  if (rows.length === 0) return html("p.muted", {}, "No operator matches.");
  return table(rows, columns, ({ id }) => ({ class: { selected: id === selected } }));
}
