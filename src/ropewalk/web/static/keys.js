// The keyboard. Elements with `data-item` are what j and k step through; `data-key` is clicked.

const TOP = 60;

export function listenToKeys(actions) {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const act = actionFor(event, actions);
    if (!act) return;
    event.preventDefault();
    act();
  });
}

function actionFor({ key, target }, actions) {
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (key === "Escape") return () => target.blur();
    return key === "ArrowDown" && target.name === "q" ? () => items()[0]?.focus() : null;
  }
  const arrows = target.matches("a[data-item]") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const direction = { j: 1, k: -1, ...arrows }[key];
  if (direction) return () => step(direction);
  const button = [...document.querySelectorAll("[data-key]")].find(
    (one) => one.dataset.key === key,
  );
  return button ? () => button.click() : actions[key];
}

const items = () => [...document.querySelectorAll("main [data-item]")];

function step(direction) {
  const all = items();
  const shown = (item) =>
    !item.parentElement.closest("details:not([open]) > :not(summary), [hidden]");
  const current = document.activeElement.closest("[data-item]");
  const box = current?.getBoundingClientRect();
  let next;
  if (box && box.bottom > 0 && box.top < innerHeight) {
    const at = all.indexOf(current);
    next = direction > 0 ? all.slice(at + 1).find(shown) : all.slice(0, at).findLast(shown);
  } else {
    next = all.find((item) => shown(item) && item.getBoundingClientRect().top > TOP);
  }
  if (!next && direction < 0) next = document.querySelector("main [name=q]");
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}
