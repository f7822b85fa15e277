// The rows of the timeline. Bars are painted on a canvas, and the few that are wide enough get a label.

const LABELLED_PIXELS = 30, PARTED_PIXELS = 4, NEAR_PIXELS = 3;
const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (each) => each.charCodeAt(0)).buffer);

class Row {
  constructor(name, className) {
    this.name = name;
    this.canvas = element("canvas");
    this.plot = element("div", "plot", this.canvas);
    this.node = element("div", className, element("span", "name", name), this.plot);
  }

  // A blank canvas, with a unit for each of the screen's own pixels.
  clear() {
    this.canvas.width = Math.round(this.plot.clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(this.plot.clientHeight * devicePixelRatio);
    return this.canvas.getContext("2d");
  }

  pixelAt(time) { return clamp(view.shareAt(time), 0, 1) * this.canvas.width; }
  get near() { return (NEAR_PIXELS * view.length) / this.plot.clientWidth; }
  barAt() { return null; }
}

class Lane extends Row {
  constructor({ name, start, end, kind, layer, count }) {
    super(name, "lane");
    [this.starts, this.ends] = [start, end].map((column) => unpack(column, Float64Array));
    [this.kinds, this.layers] = [kind, layer].map((column) => unpack(column, Uint16Array));
    this.counts = unpack(count, Uint32Array);
    this.labels = element("div", "labels");
    this.plot.append(this.labels);
  }

  draw() {
    const context = this.clear(), labels = [];
    let painted = -1;
    for (let i = lastAtMost(this.starts, view.from); this.starts[i] <= view.to; i++) {
      const left = Math.round(this.pixelAt(this.starts[i]));
      const right = Math.max(Math.round(this.pixelAt(this.ends[i])), left + 1);
      if (right <= painted || this.ends[i] <= view.from) continue;
      const kind = data.kinds[this.kinds[i]], width = (right - left) / devicePixelRatio;
      context.fillStyle = kind.colour;
      context.fillRect(left, 0, right - left - (width >= PARTED_PIXELS), this.canvas.height);
      painted = right;
      if (width >= LABELLED_PIXELS) {
        labels.push(place(element("span", kind.pale ? "pale" : "", kind.name), this.starts[i], this.ends[i]));
      }
    }
    this.labels.replaceChildren(...labels);
  }

  // The bar at a time, or else one that is too close to miss on purpose.
  barAt(time) {
    const before = lastAtMost(this.starts, time), gap = (i) => Math.max(this.starts[i] - time, time - this.ends[i]);
    const i = gap(before + 1) < gap(before) ? before + 1 : before;
    if (gap(i) > this.near) return null;
    const [start, end, kind, layer, count] = [this.starts, this.ends, this.kinds, this.layers, this.counts].map((column) => column[i]);
    return { track: this.name, lane: this, start, end, kind, layer, count };
  }

  tooltipAt(time) {
    const bar = this.barAt(time);
    return bar && detailNodes(describe(bar));
  }
}
