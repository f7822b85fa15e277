// A memory's use, as one more row of the timeline.

const HEADROOM = 0.78;

class MemoryRow extends Row {
  constructor(curve) {
    super(curve.name, "lane memory");
    this.curve = curve;
    this.line = element("div", "peak-line");
    this.mark = element("button", "peak link", curve.peak_text);
    this.mark.dataset.moment = curve.peak_us;
    this.plot.append(this.line, this.mark);
  }

  draw() {
    const { times, used, peak, peak_us } = this.curve, context = this.clear(), { height } = this.canvas;
    context.fillStyle = "#8fb0da";
    for (let i = lastAtMost(times, view.from); times[i] <= view.to; i++) {
      const left = Math.floor(this.pixelAt(times[i])), right = Math.ceil(this.pixelAt(times[i + 1] ?? view.end));
      context.fillRect(left, height, Math.max(right - left, 1), (-height * HEADROOM * used[i]) / peak);
    }
    place(this.line, peak_us);
    place(this.mark, peak_us).classList.toggle("before", view.shareAt(peak_us) > 0.5);
  }

  tooltipAt(time) {
    const { times, used } = this.curve;
    return [element("b", "", byteSize(used[lastAtMost(times, time)])), ` reserved at ${duration(time, view.length / 1000)}`];
  }
}
