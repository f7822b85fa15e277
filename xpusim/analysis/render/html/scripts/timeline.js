// Draws the axis and all the rows whenever the view changes, and leads to them from the rest of the page.

const TICK_PIXELS = 110, BARS_AROUND_A_PIN = 8, SHARE_AROUND_A_MOMENT = 1 / 50;
const lanes = data.lanes.map((lane) => new Lane(lane));
const rows = [...lanes, ...data.memory.map((curve) => new MemoryRow(curve))];
const outline = element("div", "outline");

function drawAxis() {
  const least = (view.length * TICK_PIXELS) / byId("axis").clientWidth, power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= least), ticks = [];
  for (let i = Math.ceil(view.from / step); view.shareAt(i * step + least / 2) < 1; i++) {
    ticks.push(place(element("span", "", duration(i * step, step)), i * step));
  }
  byId("axis").replaceChildren(...ticks);
}

function draw() {
  drawAxis();
  for (const row of rows) row.draw();
  outline.remove();
  pinned?.lane?.plot.append(place(outline, pinned.start, pinned.end));
  const [from, to] = [view.from, view.to].map((time) => duration(time, view.length / 100));
  byId("range").textContent = view.isWhole ? byId("range").dataset.whole : `From ${from} to ${to}`;
  Object.assign(byId("range").dataset, { from: view.from, to: view.to });
  byId("zoom-out").disabled = byId("whole-run").disabled = view.isWhole;
}

function pinCall(link) {
  const bar = data.pins[link.dataset.pin], own = lanes.filter((lane) => lane.name === bar.track);
  const lane = own.find((each) => each.barAt((bar.start + bar.end) / 2)?.start === bar.start) ?? own[0];
  pin({ ...bar, lane }, link);
  view.showBar(bar, BARS_AROUND_A_PIN);
}

function showMoment(link) {
  view.showAround(Number(link.dataset.moment), (view.end - view.start) * SHARE_AROUND_A_MOMENT);
  byId("timeline").scrollIntoView({ block: "nearest" });
}

byId("show").addEventListener("click", () => {
  view.showBar(pinned, BARS_AROUND_A_PIN);
  byId("timeline").scrollIntoView();
});
byId("plots").append(...rows.map((row) => row.node));
view.onChange = draw;
draw();
new ResizeObserver(draw).observe(byId("axis"));
