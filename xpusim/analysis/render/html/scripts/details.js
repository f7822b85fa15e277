// What is known of one bar: in the tooltip, in the pinned panel, and as text to copy.

const TERMS_HEADING = "Parts of the estimate (some overlap)";

function describe(bar) {
  const { name, facts, terms } = data.kinds[bar.kind], length = bar.end - bar.start;
  const own = [
    ["Time", `${duration(length)}, from ${duration(bar.start, Math.min(length, bar.start || length) / 100)}`],
    ["Joined", bar.count > 1 && `${bar.count.toLocaleString("en")} bars in that time, of which the longest is described here`],
    ["Lane", bar.track],
    ["Layer", data.layers[bar.layer]],
  ];
  return { name, facts: [...own.filter(([, value]) => value), ...facts], terms };
}

function detailNodes({ name, facts, terms }) {
  const list = (rows) => element("dl", "", ...rows.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]));
  return [element("b", "", name), list(facts), ...(terms.length ? [element("p", "note", TERMS_HEADING), list(terms)] : [])];
}

function detailText({ name, facts, terms }) {
  const parts = terms.length ? [`${TERMS_HEADING}:`, ...terms.map((term) => `  ${term.join(" ")}`)] : [];
  return [name, ...facts.map((fact) => fact.join(": ")), ...parts].join("\n");
}

let pinned = null;

// `link` is the control that asked for it, if any. With no bar, the panel closes.
function pin(bar, link) {
  pinned = bar;
  document.querySelector(".chosen")?.classList.remove("chosen");
  link?.classList.add("chosen");
  byId("pinned").hidden = !bar;
  byId("pinned-details").replaceChildren(...(bar ? detailNodes(describe(bar)) : []));
  byId("copy").textContent = "Copy";
  view.onChange();
}

byId("unpin").addEventListener("click", () => pin(null));
addEventListener("keydown", (event) => event.key === "Escape" && pin(null));
byId("copy").addEventListener("click", async ({ target }) => {
  try {
    await navigator.clipboard.writeText(detailText(describe(pinned)));
    target.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(byId("pinned-details"));
    target.textContent = "Press Ctrl+C";
  }
});
