"use strict";
const data = JSON.parse(document.getElementById("chart-data").textContent);

const PALETTE = ["#3b6fb6", "#e08a2e", "#3f9d6b", "#c8504f", "#8767b8", "#2aa3ad", "#c9629f", "#8a9a36", "#9a6f52"];
const GREY = { span: "#ccd6e4", wait: "#d9d9d9", other: "#8793a3" };
// More bars than this in view, in one lane, are merged with their neighbours.
const BARS_IN_A_LANE = 600;
const CONFIG = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["select2d", "lasso2d", "toImage"] };
const STYLE = { font: { family: "system-ui, sans-serif", size: 12 }, margin: { l: 60, r: 16, t: 24, b: 44 } };

// Plotly reads a subset of HTML in its labels.
const asText = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const colourOf = (operator) => PALETTE[data.operators.indexOf(operator)] ?? GREY.other;
const unitFor = (us) => (us >= 1e7 ? [1e6, "s"] : us >= 1e4 ? [1e3, "ms"] : [1, "µs"]);
const [scale, unit] = unitFor(data.elapsed);

function duration(us) {
  const [divisor, name] = unitFor(us);
  return `${(us / divisor).toFixed(2)} ${name}`;
}

const lanes = data.lanes.map((lane) => ({
  name: lane.name,
  start: unpack(lane.start, Float64Array),
  duration: unpack(lane.duration, Float32Array),
  kind: unpack(lane.kind, Uint32Array),
}));

// A merged bar takes the kind of its longest member.
function visibleBars(lane, from, to) {
  const inView = (i) => lane.start[i] <= to && lane.start[i] + lane.duration[i] >= from;
  let count = 0;
  for (let i = 0; i < lane.kind.length; i++) count += inView(i);
  const smallest = count > BARS_IN_A_LANE ? (to - from) / BARS_IN_A_LANE : 0;
  const bars = [];
  for (let i = 0; i < lane.kind.length; i++) {
    if (!inView(i)) continue;
    const start = lane.start[i], length = lane.duration[i], last = bars[bars.length - 1];
    if (last && length < smallest && start >= last.start && start - last.start < smallest) {
      last.end = Math.max(last.end, start + length);
      last.count++;
      if (length > last.longest) Object.assign(last, { longest: length, kind: lane.kind[i] });
    } else {
      bars.push({ start, end: start + length, longest: length, kind: lane.kind[i], count: 1 });
    }
  }
  return bars;
}

function hoverText(bar) {
  const kind = data.kinds[bar.kind], when = `${duration(bar.end - bar.start)}, from ${duration(bar.start)}`;
  const lines = bar.count > 1 ? [`the longest of ${bar.count}: zoom in to part them`, when] : [when, ...kind.details];
  return [`<b>${asText(kind.name)}</b>`, ...lines.map(asText)].join("<br>");
}

function laneTrace(lane, from, to) {
  const bars = visibleBars(lane, from, to), kinds = bars.map((bar) => data.kinds[bar.kind]);
  const isWide = (bar) => bar.count === 1 && bar.end - bar.start > (to - from) / 25;
  return {
    type: "bar",
    orientation: "h",
    y: bars.map(() => lane.name),
    base: bars.map((bar) => bar.start / scale),
    x: bars.map((bar) => (bar.end - bar.start) / scale),
    text: bars.map((bar, i) => (isWide(bar) ? asText(kinds[i].name) : "")),
    textposition: "inside",
    insidetextanchor: "middle",
    textangle: 0,
    hovertext: bars.map(hoverText),
    hoverinfo: "text",
    marker: {
      color: kinds.map((kind) => GREY[kind.group] ?? colourOf(kind.name)),
      line: { color: "white", width: bars.map((bar) => (isWide(bar) ? 1 : 0)) },
    },
  };
}

function drawTimeline(from, to) {
  const names = lanes.map((lane) => lane.name);
  return Plotly.react("timeline", lanes.map((lane) => laneTrace(lane, from, to)), {
    ...STYLE,
    height: 80 + 40 * lanes.length,
    barmode: "overlay",
    bargap: 0.2,
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { align: "left" },
    uniformtext: { minsize: 10, mode: "hide" },
    xaxis: { title: { text: `estimated time, ${unit}` }, range: [from / scale, to / scale] },
    yaxis: { type: "category", categoryarray: names, range: [names.length - 0.5, -0.5], fixedrange: true, automargin: true },
  }, { ...CONFIG, scrollZoom: true, doubleClick: "autosize" });
}

function drawRoofline() {
  const points = data.roofline, peaks = new Map();
  for (const point of points) peaks.set(point.unit, Math.max(point.peak_gops, peaks.get(point.unit) ?? 0));
  const xs = [...points.map((point) => point.ops_per_byte), ...[...peaks.values()].map((peak) => peak / data.bandwidth)];
  const left = Math.min(...xs) / 4, right = Math.max(...xs) * 4;
  const roofs = [...peaks].map(([name, peak]) => ({
    name: `${name} roof, main memory`,
    mode: "lines",
    x: [left, peak / data.bandwidth, right],
    y: [left * data.bandwidth, peak, peak],
    line: { color: GREY.other, width: 1.5, dash: name === "matrix" ? "solid" : "dash" },
    hoverinfo: "name",
    hoverlabel: { namelength: -1 },
  }));
  const dots = points.map((point) => ({
    name: asText(point.name),
    mode: "markers",
    x: [point.ops_per_byte],
    y: [point.achieved_gops],
    marker: { color: colourOf(point.name), size: 9 + 16 * Math.sqrt(point.share) },
    hovertext: `${asText(point.name)}<br>${(100 * point.achieved_gops / point.roof_gops).toFixed(0)}% of its roof`,
    hoverinfo: "text",
  }));
  Plotly.newPlot("roofline", [...roofs, ...dots], {
    ...STYLE,
    height: 340,
    xaxis: { type: "log", dtick: 1, title: { text: "operations per byte" } },
    yaxis: { type: "log", dtick: 1, title: { text: "estimated Gop/s" } },
  }, CONFIG);
}

function drawMemory() {
  const curves = data.memory.map((curve, i) => ({
    name: curve.name,
    mode: "lines",
    fill: "tozeroy",
    x: curve.times.map((time) => time / scale),
    y: curve.used.map((bytes) => bytes / 1e6),
    line: { shape: "hv", width: 1.5, color: PALETTE[i % PALETTE.length] },
  }));
  Plotly.newPlot("memory", curves, {
    ...STYLE,
    height: 340,
    showlegend: true,
    legend: { orientation: "h", y: 1.1 },
    xaxis: { title: { text: `estimated time, ${unit}` } },
    yaxis: { title: { text: "reserved, MB" }, rangemode: "tozero" },
  }, CONFIG);
}

if (lanes.length) {
  drawTimeline(0, data.elapsed).then((plot) => plot.on("plotly_relayout", (change) => {
    const [from, to] = plot.layout.xaxis.range;
    change["xaxis.autorange"] ? drawTimeline(0, data.elapsed) : drawTimeline(from * scale, to * scale);
  }));
}
if (data.roofline.length) drawRoofline();
if (data.memory.length) drawMemory();
document.querySelectorAll(".swatch").forEach((swatch, i) => (swatch.style.background = PALETTE[i] ?? GREY.other));
