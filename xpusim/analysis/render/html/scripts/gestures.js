// The mouse, touch and keys on the timeline. A plain turn of the wheel is left to scroll the page.

const DRAG_PIXELS = 4, WHEEL_PIXELS_TO_DOUBLE = 120, KEY_STEP = 0.2;
const plots = byId("plots"), selection = element("div", "selection");
let drag = null;

function shareUnder({ clientX }) {
  const { left, width } = byId("axis").getBoundingClientRect();
  return (clientX - left) / width;
}

const timeUnder = (event) => view.timeAt(shareUnder(event));
const rowUnder = ({ target }) => rows.find((row) => row.plot === target);
const barUnder = (event) => rowUnder(event)?.barAt(timeUnder(event));
const selected = (event) => [drag.time, timeUnder(event)].sort((a, b) => a - b);

function hover(event) {
  const content = event.pointerType !== "touch" && rowUnder(event)?.tooltipAt(timeUnder(event));
  if (content) showTooltip(event, ...content);
  else hideTooltip();
}

plots.addEventListener("pointerdown", (event) => {
  if (event.button || !event.isPrimary || !event.target.matches(".plot")) return;
  drag = { x: event.clientX, time: timeUnder(event), selects: event.shiftKey, moved: false };
  event.target.setPointerCapture(event.pointerId);
});

plots.addEventListener("pointermove", (event) => {
  if (!drag) return hover(event);
  drag.moved ||= Math.abs(event.clientX - drag.x) > DRAG_PIXELS;
  if (!drag.moved || !event.isPrimary) return;
  hideTooltip();
  if (drag.selects) event.target.append(place(selection, ...selected(event)));
  else view.pan(view.shareAt(drag.time) - shareUnder(event));
});

plots.addEventListener("pointerup", (event) => {
  if (drag?.moved && drag.selects) view.show(...selected(event));
  else if (drag && !drag.moved) pin(barUnder(event));
});

plots.addEventListener("lostpointercapture", () => {
  drag = null;
  selection.remove();
});

plots.addEventListener("pointerleave", hideTooltip);

plots.addEventListener("dblclick", (event) => {
  const bar = barUnder(event);
  hideTooltip();
  if (bar) view.showBar(bar, 1.1);
  else if (event.target.matches(".plot")) view.showWhole();
});

plots.addEventListener("wheel", (event) => {
  const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (event.ctrlKey || event.metaKey) view.zoom(2 ** (event.deltaY / WHEEL_PIXELS_TO_DOUBLE), clamp(shareUnder(event), 0, 1));
  else if (isSideways) view.pan(event.deltaX / byId("axis").clientWidth);
  else return;
  event.preventDefault();
  hideTooltip();
}, { passive: false });

const KEYS = {
  ArrowLeft: () => view.pan(-KEY_STEP),
  ArrowRight: () => view.pan(KEY_STEP),
  "+": () => view.zoom(1 / 2),
  "=": () => view.zoom(1 / 2),
  "-": () => view.zoom(2),
};
plots.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.altKey || KEYS[event.key]?.());
byId("zoom-in").addEventListener("click", KEYS["+"]);
byId("zoom-out").addEventListener("click", KEYS["-"]);
byId("whole-run").addEventListener("click", () => view.showWhole());
