// Panning and zooming an SVG element, by its view box.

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
    element.addEventListener("pointerdown", (event) => (this.grip = event));
    element.addEventListener("pointermove", (event) => this.onMove(event));
  }

  /** The most that the content should take. */
  room() {
    return { width: this.element.clientWidth - 2 * PADDING, height: Math.max(360, innerHeight * 0.7) };
  }

  /** Shows all of `content`, and takes the height that this needs. */
  fit(content = this.content) {
    const room = this.room();
    const scale = Math.min(room.width / content.width, room.height / content.height, LARGEST_FIT);
    this.content = content;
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

  look(view) {
    const { clientWidth, clientHeight } = this.element;
    this.view = view;
    this.element.setAttribute("viewBox", `${view.x} ${view.y} ${clientWidth / view.scale} ${clientHeight / view.scale}`);
  }

  /** A pinch comes as the wheel with Ctrl. The wheel alone scrolls the page. @param {WheelEvent} event */
  onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = this.element.getBoundingClientRect();
    this.zoom(Math.exp(-Math.max(-40, Math.min(event.deltaY, 40)) / 150), event.clientX - left, event.clientY - top);
  }

  /** @param {PointerEvent} event */
  onMove(event) {
    if (!event.buttons) this.grip = null;
    if (!this.grip) return;
    const [dx, dy] = [event.clientX - this.grip.clientX, event.clientY - this.grip.clientY];
    if (!this.element.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < SLOP) return;
    this.element.setPointerCapture(event.pointerId);
    this.grip = event;
    const { x, y, scale } = this.view;
    this.look({ x: x - dx / scale, y: y - dy / scale, scale });
  }
}
