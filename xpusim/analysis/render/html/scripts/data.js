// The page's data, and small helpers. The scripts are joined into one module, in the order that __init__.py gives.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("chart-data").textContent);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Strings among the children become text, never markup.
function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function unitFor(value, units) {
  const power = clamp(Math.floor(Math.log10(value || 1) / 3), 0, units.length - 1);
  return [1000 ** power, units[power]];
}

// With `finest`, it has as many decimals as tell apart two times that are so close.
function duration(us, finest) {
  const [divisor, unit] = unitFor(Math.max(us, finest ?? 0), ["us", "ms", "s"]);
  const decimals = finest ? clamp(Math.ceil(Math.log10(divisor / finest) - 1e-9), 0, 12) : 2;
  return `${(us / divisor).toFixed(decimals)} ${unit}`;
}

function byteSize(bytes) {
  const [divisor, unit] = unitFor(bytes, ["B", "kB", "MB", "GB", "TB", "PB"]);
  return `${(bytes / divisor).toFixed(divisor > 1 ? 2 : 0)} ${unit}`;
}

// The place of the last value that is at most `value`, or else 0.
function lastAtMost(sorted, value) {
  let low = 0, high = sorted.length - 1;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (sorted[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}
