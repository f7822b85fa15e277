// Tables whose rows open, and the links from tables to the timeline.

const SIBLINGS_SHOWN = 10, FEWEST_FOLDED = 4;
const depthOf = (row) => Number(row?.dataset.depth ?? 0);

function showOpenRows(table) {
  let deepestShown = 0, foldedDepth = Infinity;
  for (const row of table.tBodies[0].rows) {
    const isOpen = row.hasAttribute("data-open");
    if (depthOf(row) < foldedDepth || row.matches(".total")) foldedDepth = Infinity;
    row.hidden = depthOf(row) > deepestShown || depthOf(row) >= foldedDepth;
    if (!row.hidden && row.matches(".fold")) foldedDepth = depthOf(row);
    if (!row.hidden) deepestShown = depthOf(row) + isOpen;
    row.querySelector(".toggle")?.setAttribute("aria-expanded", isOpen);
  }
}

function addToggle(row) {
  const toggle = element("button", "toggle");
  toggle.setAttribute("aria-label", `Rows under ${row.cells[0].textContent.trim()}`);
  row.cells[0].prepend(toggle);
}

// A fold hides the siblings that follow it, until it is clicked away.
function addFold(siblings) {
  const folded = siblings.slice(SIBLINGS_SHOWN);
  if (folded.length < FEWEST_FOLDED) return;
  const fold = folded[0].cloneNode(), cell = element("td", "", element("button", "link unfold", `Show ${folded.length} more`));
  cell.colSpan = folded[0].closest("table").rows[0].cells.length;
  fold.className = "fold";
  fold.append(cell);
  folded[0].before(fold);
}

for (const table of document.querySelectorAll("table.tree")) {
  const families = [[]], latest = [families[0]];
  for (const row of table.querySelectorAll("tr[data-depth]")) {
    latest[depthOf(row)].push(row);
    if (depthOf(row.nextElementSibling) <= depthOf(row)) continue;
    addToggle(row);
    families.push((latest[depthOf(row) + 1] = []));
  }
  families.forEach(addFold);
  showOpenRows(table);
}

// A click anywhere in a row goes to its first button, unless it was to select some of its text.
addEventListener("click", ({ target }) => {
  const row = target.closest(".tree tr");
  const control = target.closest("button") ?? (getSelection().isCollapsed ? row?.querySelector("button") : null);
  if (control?.matches("[data-pin]")) pinCall(control);
  else if (control?.matches("[data-moment]")) showMoment(control);
  else if (control?.matches(".toggle, .unfold")) {
    const table = row.closest("table");
    if (row.matches(".fold")) row.remove();
    else row.toggleAttribute("data-open");
    showOpenRows(table);
  }
});
