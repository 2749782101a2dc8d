// Builds elements. Strings only ever become text nodes or attribute values, never markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `h("a.button.primary", { href, onclick }, "text")`; the attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const element = build(document.createElement(tag), attributes, rest);
  for (const name of classes) element.classList.add(name);
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces the children. Lists are flattened, and `false`, `null` and `undefined` are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

const lastShown = new WeakMap();

/** Redraws only when `data` changed, so that live updates leave focus and selection alone. */
export function redraw(element, data, draw) {
  const key = JSON.stringify(data);
  if (lastShown.has(element) && lastShown.get(element) === key) return;
  lastShown.set(element, key);
  fill(element, draw(data));
}

/**
 * Returns a function that shows a list in `parent`, and gives its views. `make` turns an item into a view,
 * `{ element, update }`. Items that stay keep their elements, and so the focus and the scroll position stay too.
 */
export function keyed(parent, make, keyOf = String) {
  let views = new Map();
  return (items) => {
    const [before, byKey] = [views, new Map(items.map((item) => [keyOf(item), item]))];
    views = new Map([...byKey].map(([key, item]) => [key, before.get(key) ?? make(item)]));
    for (const [key, { element }] of before) if (!views.has(key)) element.remove();
    let next = parent.firstChild;
    for (const [key, { element, update }] of views) {
      update?.(byKey.get(key));
      if (element === next) next = next.nextSibling;
      else parent.insertBefore(element, next);
    }
    return [...views.values()];
  };
}
