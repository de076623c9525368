// Lays a graph out in columns from left to right, and wraps a long one into bands as text wraps into lines.
//
// Operators take the even columns. Each link has a cell in every column that it crosses, and the last of those holds
// its label, so links and labels can never overlap an operator or each other's labels.

/**
 * @typedef {{from: number, to: number, labelWidth: number, labelHeight: number}} Link Its ends index the operators.
 * @typedef {{width: number, height: number, gap: number}} Size Of an operator, and the space between two.
 * @typedef {{column: number, width: number, height: number, before: Cell[], after: Cell[], x: number, y: number}} Cell
 *   `x` and `y` are its centre.
 */

const SWEEPS = 24;
const LINK_HEIGHT = 2;
const BAND_GAP = 22;
const LANE = 6;
const CORNER = 9;
/** A graph that fits at this scale stays on one line. */
export const READABLE = 0.8;

/**
 * @param {number} count How many operators there are. Every link leads to a later one.
 * @param {Link[]} links
 * @param {Size} size
 * @param {{width: number, height: number}} room
 */
export function layOut(count, links, size, room) {
  const cell = (column, width, height) => ({ column, width, height, before: [], after: [], x: 0, y: 0 });
  const operators = rank(count, links).map((each) => cell(2 * each, size.width, size.height));
  const routes = links.map((link) => {
    const route = [operators[link.from]];
    const last = operators[link.to].column - 1;
    for (let column = route[0].column + 1; column < last; column++) route.push(cell(column, 0, LINK_HEIGHT));
    route.push(cell(last, link.labelWidth, link.labelHeight), operators[link.to]);
    route.slice(1).forEach((next, index) => {
      route[index].after.push(next);
      next.before.push(route[index]);
    });
    return route;
  });
  const columns = order(operators);
  spread(columns, size.gap);
  const { bands, width, height } = bestWrap(columns, room);
  const places = place(bands);
  return {
    width,
    height,
    operators,
    links: routes.map((route) => ({ label: route.at(-2), path: trace(route, places) })),
  };
}

/** Each operator as early as its inputs allow, then as late as its readers allow if that shortens its links. */
function rank(count, links) {
  const ranks = Array(count).fill(0);
  for (const { from, to } of links.toSorted((a, b) => a.to - b.to)) ranks[to] = Math.max(ranks[to], ranks[from] + 1);
  for (let index = count - 1; index >= 0; index--) {
    const readers = links.filter((link) => link.from === index).map((link) => ranks[link.to]);
    const inputs = links.filter((link) => link.to === index).length;
    if (readers.length > 0 && readers.length >= inputs) ranks[index] = Math.min(...readers) - 1;
  }
  return ranks;
}

const mean = (cells) => cells.reduce((sum, cell) => sum + cell.y, 0) / cells.length;

/** Sorts each column by where its cells' neighbours are, and keeps the order with the fewest crossings. */
function order(operators) {
  const [columns, seen] = [[], new Set()];
  const visit = (cell) => {
    if (seen.has(cell)) return;
    seen.add(cell);
    cell.y = (columns[cell.column] ??= []).push(cell);
    cell.after.forEach(visit);
  };
  operators.forEach(visit);
  let best = { crossings: Infinity };
  for (let sweep = 0; sweep < SWEEPS && best.crossings > 0; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      // A cell with no neighbour on this side keeps its place. Ties go one way, then the other.
      const movable = column.filter((cell) => cell[side].length);
      if (sweep % 4 >= 2) movable.reverse();
      movable.sort((a, b) => mean(a[side]) - mean(b[side]));
      column.forEach((cell, index) => cell[side].length && (column[index] = movable.shift()));
      column.forEach((cell, index) => (cell.y = index));
    }
    const crossings = columns.reduce((sum, column) => sum + crossingsAfter(column), 0);
    if (crossings < best.crossings) best = { crossings, columns: columns.map((column) => [...column]) };
  }
  return best.columns;
}

/** @param {Cell[]} column */
function crossingsAfter(column) {
  const links = column.flatMap((cell) => cell.after.map((next) => [cell.y, next.y]));
  return links.reduce((sum, [from, to]) => sum + links.filter((other) => other[0] > from && other[1] < to).length, 0);
}

/** Moves each cell level with its neighbours, as far as the others in its column allow. */
function spread(columns, gap) {
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      settle(column, column.map((cell) => (cell[side].length ? mean(cell[side]) : cell.y)), gap);
    }
  }
}

/** Puts cells as near to `wanted` as their order and sizes allow: those that would collide move as one block. */
function settle(column, wanted, gap) {
  const [blocks, offsets] = [[], []];
  column.forEach((cell, index) => {
    offsets.push(index ? offsets[index - 1] + (column[index - 1].height + cell.height) / 2 + gap : 0);
    const block = { sum: wanted[index] - offsets[index], count: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).count > block.sum / block.count) {
      const previous = blocks.pop();
      block.sum += previous.sum;
      block.count += previous.count;
    }
    blocks.push(block);
  });
  const starts = blocks.flatMap(({ sum, count }) => Array(count).fill(sum / count));
  column.forEach((cell, index) => (cell.y = starts[index] + offsets[index]));
}

const widthOf = (column) => Math.max(...column.map((cell) => cell.width));

/** The room before a column for its links to bend in. */
function leadOf(column) {
  const rises = column.flatMap((cell) => cell.before.map((other) => Math.abs(other.y - cell.y)));
  return Math.min(8 + Math.max(0, ...rises) * 0.4, 56);
}

/** Cuts the columns into as many bands as lets the graph be drawn largest. */
function bestWrap(columns, room) {
  const ranks = (columns.length + 1) / 2;
  let best;
  for (let count = 1; count <= ranks / 2 || count === 1; count++) {
    const wrapped = wrap(columns, Math.ceil(ranks / count));
    const scale = Math.min(room.width / wrapped.width, room.height / wrapped.height);
    if (!best || scale > best.scale * 1.1) best = { ...wrapped, scale };
    if (scale >= READABLE) break;
  }
  return best;
}

function wrap(columns, ranksInBand) {
  const bands = [];
  // A band starts with a column of labels, so that each stays beside its reader.
  for (let start = -1; start < columns.length; start += 2 * ranksInBand) {
    const own = columns.slice(Math.max(start, 0), start + 2 * ranksInBand);
    const cells = own.flat();
    bands.push({
      columns: own,
      lanes: start < 0 ? 0 : own[0].length,
      top: Math.min(...cells.map((cell) => cell.y - cell.height / 2)),
      bottom: Math.max(...cells.map((cell) => cell.y + cell.height / 2)),
      width: own.reduce((sum, column, index) => sum + widthOf(column) + (index ? leadOf(column) : 0), 0),
    });
  }
  const lanes = Math.max(...bands.map((band) => band.lanes));
  const margin = lanes ? CORNER + lanes * LANE : 0;
  let height = 0;
  for (const band of bands) {
    band.left = margin;
    band.gutter = height + BAND_GAP;
    if (band.lanes) height += 2 * BAND_GAP + (band.lanes - 1) * LANE;
    band.shift = height - band.top;
    height += band.bottom - band.top;
  }
  return { bands, width: Math.max(...bands.map((band) => band.width)) + 2 * margin, height };
}

/** Gives each cell its final position. Returns, for each column, its band and its left and right sides. */
function place(bands) {
  const places = [];
  for (const band of bands) {
    let right = band.left;
    for (const [index, column] of band.columns.entries()) {
      const left = right + (index ? leadOf(column) : 0);
      right = left + widthOf(column);
      places.push({ band, column, left, right });
    }
  }
  for (const { band, column, left, right } of places) {
    for (const cell of column) [cell.x, cell.y] = [(left + right) / 2, cell.y + band.shift];
  }
  return places;
}

/** The SVG path through a link's cells. */
function trace(route, places) {
  let path = `M${places[route[0].column].right},${route[0].y}`;
  route.slice(1).forEach((cell, index) => {
    const [from, to, y] = [places[cell.column - 1], places[cell.column], route[index].y];
    const middle = (from.right + to.left) / 2;
    path += from.band === to.band ? `C${middle},${y} ${middle},${cell.y} ${to.left},${cell.y}` : turn(from, y, to, cell);
    if (cell !== route.at(-1)) path += `H${to.right}`;
  });
  return path;
}

/** From the end of one band, back along the gutter, to the start of the next. Each link has a lane of its own. */
function turn(from, y, to, cell) {
  const [lane, c] = [to.column.indexOf(cell), CORNER];
  const right = from.right + c + (to.column.length - lane) * LANE;
  const [gutter, left] = [to.band.gutter + (to.column.length - 1 - lane) * LANE, to.left - c - (lane + 1) * LANE];
  return (
    `H${right - c}q${c},0 ${c},${c}V${gutter - c}q0,${c} ${-c},${c}` +
    `H${left + c}q${-c},0 ${-c},${c}V${cell.y - c}q0,${c} ${c},${c}H${to.left}`
  );
}
