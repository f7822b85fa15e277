// One tooltip for the whole page, kept inside the window.

const TOOLTIP_GAP = 14, WINDOW_MARGIN = 8;

function showTooltip({ clientX, clientY }, ...content) {
  const tooltip = byId("tooltip"), { clientWidth, clientHeight } = document.documentElement;
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = clientY + TOOLTIP_GAP + height + WINDOW_MARGIN <= clientHeight;
  const top = fitsBelow ? clientY + TOOLTIP_GAP : clientY - TOOLTIP_GAP - height;
  tooltip.style.left = `${clamp(clientX + TOOLTIP_GAP, WINDOW_MARGIN, clientWidth - width - WINDOW_MARGIN)}px`;
  tooltip.style.top = `${Math.max(top, WINDOW_MARGIN)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

addEventListener("scroll", hideTooltip);
for (const point of document.querySelectorAll("#roofline .point")) {
  point.addEventListener("pointermove", (event) => showTooltip(event, point.getAttribute("aria-label")));
  point.addEventListener("pointerleave", hideTooltip);
}
