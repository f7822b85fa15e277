// The stretch of time that all the plots show. It never leaves the run.

class View {
  constructor(start, end) {
    Object.assign(this, { start, end, from: start, to: end, onChange: () => {} });
    this.narrowest = Math.min(end - start, Math.max(0.1, end * 1e-10));
  }

  get length() { return this.to - this.from; }
  get isWhole() { return this.from === this.start && this.to === this.end; }
  shareAt(time) { return (time - this.from) / this.length; }
  timeAt(share) { return this.from + share * this.length; }

  show(from, to) {
    const length = Math.max(to - from, this.narrowest), isWhole = length >= this.end - this.start;
    this.from = isWhole ? this.start : clamp((from + to - length) / 2, this.start, this.end - length);
    this.to = isWhole ? this.end : this.from + length;
    this.onChange();
  }

  showWhole() { this.show(this.start, this.end); }
  showAround(time, length) { this.show(time - length / 2, time + length / 2); }
  showBar({ start, end }, times) { this.showAround((start + end) / 2, (end - start) * times); }

  // What lies at `share` of the width stays there.
  zoom(factor, share = 0.5) {
    const length = Math.max(this.length * factor, this.narrowest), from = this.timeAt(share) - share * length;
    this.show(from, from + length);
  }

  pan(share) {
    if (!this.isWhole) this.show(this.timeAt(share), this.timeAt(1 + share));
  }
}

const view = new View(0, data.elapsed || 1);

// Lays an element over the visible part of a stretch of time.
function place(node, start, end = start) {
  const [left, right] = [start, end].map((time) => 100 * clamp(view.shareAt(time), 0, 1));
  Object.assign(node.style, { left: `${left}%`, width: end > start ? `${right - left}%` : "" });
  node.hidden = end < view.from || start > view.to;
  return node;
}
