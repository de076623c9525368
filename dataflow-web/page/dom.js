// Building and updating elements. Strings only ever become text nodes and attribute values, never markup.

/** @typedef {Node | string | number | null | undefined | false | Child[]} Child */

/** @type {(namespace: string) => (tag: string, attributes?: Object, ...children: Child[]) => Element} */
const builder = (namespace) => (tag, attributes = {}, ...children) => {
  const [name, ...classes] = tag.split(".");
  const element = document.createElementNS(namespace, name);
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "class") classes.push(...Object.keys(value).filter((each) => value[each]));
    else if (value != null) setAttribute(element, key, value);
  }
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
};

/** An HTML element, as in `html("td.number", { class: { zero: isZero } }, text)`. */
export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

/** @param {Child[]} children */
const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The page's security policy allows styles only through this interface.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Gives `parent` these children, changing only what differs, so that selections, focus and tooltips last.
 * @param {Element} parent
 * @param {...Child} children
 */
export function show(parent, ...children) {
  const wanted = present(children);
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.nodeName !== next.nodeName || !(old instanceof Element)) old.replaceWith(next);
    else {
      for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
      show(old, ...next.childNodes);
    }
  });
}
