"use strict";
// Draws the specifications of charts.py, as payload.py serialises them. Positions are percentages,
// so that a chart fits any screen or paper width without being redrawn.

const getElement = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TYPED_ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array };

function appendElement(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function appendSvgElement(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS(SVG_NAMESPACE, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

async function decompressPayload(id) {
  const text = atob(getElement(id).textContent), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}
const decompressJson = async (id) => (await decompressPayload(id)).json();

class ChartRenderer {
  constructor({ charts, axes, styles, pointSize }, buffer) {
    Object.assign(this, { charts, axes, styles, pointSize, buffer });
  }

  getArray({ dtype, offset, size }) {
    return new TYPED_ARRAYS[dtype](this.buffer, offset, size);
  }

  decodeCurve({ levels, ranges, length, logFloor }, row) {
    const nanLevel = levels.dtype === "uint8" ? 255 : 65535;
    const [low, high] = this.getArray(ranges).subarray(2 * row, 2 * row + 2);
    return Array.from(this.getArray(levels).subarray(row * length, (row + 1) * length), (level) => {
      const value = level === nanLevel ? NaN : low + ((high - low) * level) / (nanLevel - 1);
      return logFloor ? logFloor * Math.sinh(value) : value;
    });
  }

  decodeChart(index) {
    const chart = this.charts[index];
    const decodeRows = (rows) => Array.from({ length: rows.ranges.size / 2 }, (_, row) => this.decodeCurve(rows, row));
    return { ...chart, layers: chart.layers.map((layer) => ({ ...layer, rows: decodeRows(layer.rows) })) };
  }

  drawChart(plot, chart) {
    const axis = this.axes[chart.axis], coordinates = this.getArray(axis.coordinates);
    const span = coordinates.at(-1) - coordinates[0], { toY, ticks, labels } = buildValueAxis(...chart.scale);
    const toX = (coordinate) => (span ? (100 * (coordinate - coordinates[0])) / span : 50);
    const area = appendElement(plot, "div", "area");
    const svg = appendSvgElement(area, "svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
    if (chart.highlight) {
      const [left, right] = chart.highlight.map((coordinate) => Math.min(Math.max(toX(coordinate), 0), 100));
      const width = Math.max(right - left, 2.4);
      appendSvgElement(svg, "rect", { class: "highlight", x: (left + right - width) / 2, width, height: 100 });
    }
    ticks.forEach((tick, index) => {
      appendSvgElement(svg, "path", { class: "grid", d: `M0 ${toY(tick)}H100` });
      appendElement(area, "span", "y", labels[index]).style.top = `${toY(tick)}%`;
    });
    plot.style.paddingLeft = `${Math.max(3, ...labels.map((label) => label.length)) * 0.78 + 1}ch`;
    plot.classList.toggle("dense-ticks", axis.ticks.length * Math.max(...axis.ticks.map(([, label]) => label.length + 2)) > 40);
    for (const [coordinate, label] of axis.ticks) appendElement(area, "b", "x", label).style.left = `${toX(coordinate)}%`;
    for (const layer of chart.layers) this.drawLayer(svg, layer, coordinates.map(toX), toY);
    for (const [coordinate, value, text, style] of chart.annotations) {
      appendElement(area, "i", "chip", text).style.cssText = `${style};left:${toX(coordinate)}%;top:${toY(value)}%`;
    }
    const caption = plot.previousElementSibling.lastElementChild;
    caption.querySelector(".scale-note")?.remove();
    if (chart.scale[2]) appendElement(caption, "span", "scale-note", `${chart.note ? ", " : ""}log scale`);
    addReadout(area, chart, axis, coordinates.map(toX), toY);
  }

  drawLayer(svg, { role, rows, colour, cluster, isSparse }, xs, toY) {
    const [width, opacity] = this.styles[role], lastStep = rows[0].length - 1;
    const formatX = (step) => xs[toAxisIndex(step, lastStep, xs)].toFixed(2);
    const formatPoints = (row, run) => run.map((step) => `${formatX(step)} ${toY(row[step]).toFixed(2)}`);
    const style = { class: role, "data-overlay-cluster": cluster, opacity };
    if (!width) {
      const polygons = findObservedRuns(rows[0]).map((run) => `M${formatPoints(rows[0], run)},${formatPoints(rows[1], run).reverse()}Z`);
      appendSvgElement(svg, "path", { ...style, fill: colour, d: polygons.join("") });
      return;
    }
    Object.assign(style, { fill: "none", stroke: colour, "stroke-width": 1.33 * width });
    const lines = rows.flatMap((row) => findObservedRuns(row).map((run) => formatPoints(row, run)));
    const formatMarkers = (points) => points.map((point) => `M${point}h0`).join("");
    if (isSparse) {
      appendSvgElement(svg, "path", { ...style, class: `${role} points`, "stroke-width": 1.33 * this.pointSize, d: formatMarkers(lines.flat()) });
      return;
    }
    appendSvgElement(svg, "path", { ...style, d: lines.map((line) => `M${line}`).join("") });
    const markers = lines.filter((line) => line.length < 2 || (lastStep < 12 && role !== "exemplar")).flat();
    if (markers.length) appendSvgElement(svg, "path", { ...style, "stroke-width": 3 * width, d: formatMarkers(markers) });
  }
}

// A decimated curve has fewer points than its axis has coordinates.
const toAxisIndex = (step, lastStep, xs) => (lastStep ? Math.round((step * (xs.length - 1)) / lastStep) : 0);

// Shows the time and the values under the pointer.
function addReadout(area, chart, axis, xs, toY) {
  const ROLE_LABELS = { series: "this series", exemplar: "most typical", median: "median", inner: "middle 50%", outer: "middle 80%" };
  const MAX_LINES = 6, hasBands = chart.layers.some(({ role }) => role === "inner");
  // About three significant digits, or more where the range is narrow.
  const formatValue = (value) => formatNumber(value, Math.min(Math.abs(value), chart.scale[1] - chart.scale[0] || Infinity) / 300);
  const hideReadout = () => area.querySelectorAll(".readout, .cursor").forEach((element) => element.remove());

  // Returns the layer's step that is nearest to x, among those with a value if it is sparse.
  function findStep({ rows, isSparse }, x) {
    const distances = rows[0].map((value, step) => (isSparse && Number.isNaN(value) ? Infinity : Math.abs(xs[toAxisIndex(step, rows[0].length - 1, xs)] - x)));
    const minDistance = Math.min(...distances);
    return isSparse && minDistance > 2 ? -1 : distances.indexOf(minDistance);
  }

  function showReadout({ clientX, clientY }) {
    const box = area.getBoundingClientRect(), y = (100 * (clientY - box.y)) / box.height;
    const layers = chart.layers.filter(({ role }) => role !== "member" || !hasBands).toReversed();
    let x = (100 * (clientX - box.x)) / box.width, index;
    const lines = layers.flatMap((layer) => {
      const step = findStep(layer, x), values = layer.rows.map((row) => row[step]).filter(Number.isFinite);
      if (!values.length) return [];
      index ??= toAxisIndex(step, layer.rows[0].length - 1, xs);
      x = xs[index];
      const label = layer.cluster >= 0 ? `cluster ${layer.cluster}` : hasBands ? ROLE_LABELS[layer.role] : "";
      const range = [...new Set([Math.min(...values), Math.max(...values)].map(formatValue))].join(" to ");
      return [{ text: label ? `${label}: ${range}` : range, distance: hasBands ? 0 : Math.abs(toY(values[0]) - y) }];
    });
    hideReadout();
    if (!lines.length) return;
    appendElement(area, "div", "cursor").style.left = `${x}%`;
    const readout = appendElement(area, "div", `readout${x < 50 ? " right" : ""}`);
    appendElement(readout, "strong", "", `${layers[0].rows[0].length < axis.nSteps ? "near " : ""}${axis.labels[index]}`);
    for (const { text } of lines.sort((a, b) => a.distance - b.distance).slice(0, MAX_LINES)) appendElement(readout, "div", "", text);
  }

  for (const type of ["pointermove", "pointerdown"]) area.addEventListener(type, showReadout);
  area.addEventListener("pointerleave", hideReadout);
}

// Returns the runs of consecutive steps whose values are not NaN.
function findObservedRuns(row) {
  const runs = [];
  row.forEach((value, step) => {
    if (Number.isNaN(value)) return;
    if (runs.at(-1)?.at(-1) === step - 1) runs.at(-1).push(step);
    else runs.push([step]);
  });
  return runs;
}

function buildValueAxis(low, high, logFloor) {
  if (!(high - low > 1e-12 * Math.abs(high))) {
    return { toY: (value) => (Number.isNaN(value) ? NaN : 50), ticks: [low], labels: [formatNumber(low, Math.abs(low) / 100)] };
  }
  const transformValue = !logFloor ? (value) => value : low > 0 ? (value) => Math.log(Math.max(value, low / 2)) : (value) => Math.asinh((2 * value) / logFloor);
  const margin = 0.06 * (transformValue(high) - transformValue(low));
  const bottom = transformValue(low) - margin, top = transformValue(high) + margin;
  const toY = (value) => (100 * (top - transformValue(value))) / (top - bottom);
  let ticks = [], interval = 0;
  if (logFloor) {
    const minPower = Math.ceil(Math.log10(Math.max(logFloor, low) / 1.2)), maxPower = Math.floor(Math.log10(high * 1.2));
    for (let power = maxPower; power >= minPower; power -= 1 + Math.floor((maxPower - minPower) / 5)) ticks.push(10 ** power);
    if (maxPower - minPower < 2) ticks = [...ticks, 10 ** (minPower - 1)].flatMap((tick) => [tick, 3 * tick]);
    if (low <= 0) ticks = [...ticks.filter((tick) => toY(0) - toY(tick) > 9), 0];
  } else {
    const power = 10 ** Math.floor(Math.log10((top - bottom) / 5));
    interval = power * [1, 2, 5, 10, 20].find((multiple) => (top - bottom) / (multiple * power) <= 6);
    ticks = Array.from({ length: 7 }, (_, index) => (Math.ceil(bottom / interval) + index) * interval);
  }
  ticks = ticks.filter((tick) => toY(tick) >= 0 && toY(tick) <= 100);
  return { toY, ticks, labels: ticks.map((tick) => formatNumber(tick, interval || tick, logFloor ? tick : Math.max(-low, high))) };
}

// Formats `value` with enough significant digits to resolve a difference of `resolution`.
function formatNumber(value, resolution, maxMagnitude = Math.abs(value)) {
  if (!value) return "0";
  const magnitude = Math.abs(value);
  const digits = Math.floor(Math.log10(magnitude) + 1e-9) - Math.floor(Math.log10(Math.abs(resolution)) + 1e-9) + 1;
  const notation = magnitude >= 1e15 || magnitude < 1e-4 ? "scientific" : maxMagnitude >= 1e6 && digits < 5 ? "compact" : "standard";
  return value.toLocaleString("en", { notation, maximumSignificantDigits: Math.min(Math.max(digits, 1), 17) });
}

const rendererPromise = (async () => {
  const renderer = new ChartRenderer(await decompressJson("charts-payload"), await (await decompressPayload("arrays-payload")).arrayBuffer());
  for (const plot of document.querySelectorAll("[data-chart]")) renderer.drawChart(plot, renderer.decodeChart(plot.dataset.chart));
  return renderer;
})();
rendererPromise.catch(() => {
  document.querySelector("main").prepend(appendElement(document.body, "p", "warning", "This browser is too old to draw the plots."));
});
