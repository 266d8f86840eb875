const $ = (selector) => document.querySelector(selector);
const queryAll = (selector) => [...document.querySelectorAll(selector)];

// String children become text nodes, so text from a task or a judge is never parsed as markup.
function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}
const createElement = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);

// Calls the function in `actions` whose name is the key that was pressed.
function bindKeys(actions) {
  // Listen in the capture phase, because a focused video would otherwise handle the same key.
  addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    event.preventDefault();
    event.stopPropagation();
    action(event);
  }, true);
}

$("#theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};

