// Questions about the answer of `api/job`, which docs/operating.md describes.

/**
 * @typedef {{busy: number, backpressured: number, idle: number}} Shares
 * @typedef {{id: number, operators: number[], subtasks: Shares[]}} Chain
 * @typedef {Record<string, any>} Operator
 * @typedef {{operators: Operator[], edges: Object[], chains: Chain[]} & Record<string, any>} Job
 */

export const STATES = ["busy", "backpressured", "idle"];

/** @param {Job} job */
export const hasEnded = (job) => !["running", "stopping"].includes(job.status);

/** @param {Operator} operator */
export const rateOf = (operator) => (operator.role === "source" ? operator.rate_out : operator.rate_in);

/** The subtask that stands for its chain: a mean would hide one that is overloaded. @param {Chain} chain */
export const busiest = (chain) => chain.subtasks.reduce((a, b) => (b.busy > a.busy ? b : a));

/** Whether it has a watermark that it makes, or may act on. @param {Operator} operator */
export const mindsTime = (operator) => operator.watermark !== null && operator.minds_time;

/** Whether its name, kind or place has every word of `search`. @param {Operator} operator @param {string} search */
export function matches({ name, kind, place }, search) {
  const text = `${name} ${kind} ${place}`.toLowerCase();
  return search.toLowerCase().split(" ").every((word) => text.includes(word));
}

/** For each input that keeps a watermark from moving, the first operator that waits for it. @param {Job} job */
export function stalls(job) {
  const stalled = job.operators.filter((each) => mindsTime(each) && each.watermark.stalled);
  const byHolder = Map.groupBy(stalled, ({ watermark }) => watermark.held_by.operator);
  return [...byHolder].map(([holder, waiting]) => waiting.find((each) => each.id !== holder) ?? waiting[0]);
}

/** The gravest finding about each operator, by id. @param {Job} job */
export function marksOf(job) {
  const marks = new Map();
  for (const { id, skew } of job.operators) if (skew) marks.set(id, { kind: "skewed", label: "skewed" });
  for (const { watermark: { held_by: holder } } of stalls(job)) {
    marks.set(holder.source ?? holder.operator, { kind: "stalled", label: "holds time back" });
  }
  const slowest = job.bottleneck ? job.chains[job.bottleneck.chain - 1].operators : [];
  slowest.forEach((id, index) => marks.set(id, { kind: "bottleneck", label: index === 0 && "bottleneck" }));
  if (job.error?.operator) marks.set(job.error.operator, { kind: "failed", label: "failed" });
  return marks;
}
