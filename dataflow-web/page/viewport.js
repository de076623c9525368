// Panning and zooming an SVG element, by its view box.

export const ZOOM_STEP = 1.3;
const PADDING = 24;
const LARGEST_FIT = 1.1;
/** A pointer that moves further than this drags, and does not click. */
const SLOP = 4;

export class Viewport {
  /** @param {SVGSVGElement} element */
  constructor(element) {
    this.element = element;
    this.content = { width: 1, height: 1 };
    this.view = { x: 0, y: 0, scale: 1 };
    element.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    /** @type {Map<number, PointerEvent>} Where each pointer that is down was last seen. */
    this.grips = new Map();
    element.addEventListener("pointerdown", (event) => this.grips.set(event.pointerId, event));
    element.addEventListener("pointermove", (event) => this.onMove(event));
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => this.grips.delete(event.pointerId));
    element.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** The most that the content should take. */
  room() {
    return { width: this.element.clientWidth - 2 * PADDING, height: Math.max(360, innerHeight * 0.7) };
  }

  /** Shows all of `content`, and takes the height that this needs. */
  fit(content = this.content) {
    const room = this.room();
    const scale = Math.min(room.width / content.width, room.height / content.height, LARGEST_FIT);
    [this.content, this.fittingScale] = [content, scale];
    this.element.style.height = `${Math.round(content.height * scale) + 2 * PADDING}px`;
    this.look({ x: (content.width - this.element.clientWidth / scale) / 2, y: -PADDING / scale, scale });
  }

  /** Zooms about a point of the element, by default its centre. @param {number} factor */
  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const { view } = this;
    const scale = Math.min(Math.max(view.scale * factor, 0.05), 3);
    const shift = 1 / view.scale - 1 / scale;
    this.look({ x: view.x + x * shift, y: view.y + y * shift, scale });
  }

  /** Centres a box, given by its middle, unless all of it is in view at `leastScale` or more. */
  reveal({ x, y, width, height }, leastScale = 0) {
    const { view } = this;
    const scale = Math.max(view.scale, leastScale);
    const [across, down] = [this.element.clientWidth / scale, this.element.clientHeight / scale];
    const isWithin = (middle, size, start, room) => middle - size / 2 >= start && middle + size / 2 <= start + room;
    if (scale === view.scale && isWithin(x, width, view.x, across) && isWithin(y, height, view.y, down)) return;
    this.look({ x: x - across / 2, y: y - down / 2, scale });
  }

  look(view) {
    const { clientWidth, clientHeight } = this.element;
    this.view = view;
    // While all of the content fits, a finger that moves up or down scrolls the page.
    this.element.classList.toggle("zoomed", view.scale > this.fittingScale * 1.01);
    this.element.setAttribute("viewBox", `${view.x} ${view.y} ${clientWidth / view.scale} ${clientHeight / view.scale}`);
  }

  /** A pinch comes as the wheel with Ctrl. The wheel alone scrolls the page. @param {WheelEvent} event */
  onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = this.element.getBoundingClientRect();
    this.zoom(Math.exp(-Math.max(-40, Math.min(event.deltaY, 40)) / 150), event.clientX - left, event.clientY - top);
  }

  /** @param {KeyboardEvent} event */
  onKey({ key, ctrlKey, metaKey }) {
    if (ctrlKey || metaKey) return;
    if (key === "+" || key === "=") this.zoom(ZOOM_STEP);
    if (key === "-") this.zoom(1 / ZOOM_STEP);
    if (key === "0") this.fit();
  }

  /** One pointer drags. With two, the content stays under both. @param {PointerEvent} event */
  onMove(event) {
    if (!event.buttons) this.grips.delete(event.pointerId);
    const grip = this.grips.get(event.pointerId);
    if (!grip) return;
    const distance = (a, b) => Math.max(1, Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY));
    if (!this.element.hasPointerCapture(event.pointerId) && distance(event, grip) < SLOP) return;
    this.element.setPointerCapture(event.pointerId);
    this.grips.set(event.pointerId, event);
    const other = [...this.grips.values()].find((each) => each !== event);
    const { x, y, scale } = this.view;
    const share = (other ? 0.5 : 1) / scale;
    this.look({ x: x - (event.clientX - grip.clientX) * share, y: y - (event.clientY - grip.clientY) * share, scale });
    if (!other) return;
    const { left, top } = this.element.getBoundingClientRect();
    const middle = [(event.clientX + other.clientX) / 2 - left, (event.clientY + other.clientY) / 2 - top];
    this.zoom(distance(event, other) / distance(grip, other), ...middle);
  }
}
