"use strict";
// The zoomable timeline of regimes: a band of segments above one lane for each channel.
(() => {
  const getElement = (id) => document.getElementById(id);
  const { channels, colours, recordings } = JSON.parse(getElement("timeline-data").textContent);
  const canvas = getElement("lanes"), context = canvas.getContext("2d");
  const NAN_LEVEL = 255, OUTLIER_REGIME = -2, BAND_HEIGHT = 22, AXIS_HEIGHT = 22, LANE_HEIGHT = channels.length > 2 ? 74 : 150;
  const TEXT_COLOUR = "#1c2530", MUTED_COLOUR = "#566170", HEIGHT = BAND_HEIGHT + LANE_HEIGHT * channels.length + AXIS_HEIGHT;
  const SECOND = 1e6, DAY = 86400 * SECOND, MONTH = 30 * DAY, FIRST_MONDAY = 4 * DAY, MIN_TICK_SPACING = 90;
  const CLOCK_INTERVALS = [2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * SECOND)
    .concat([1, 2, 3, 6, 12, 24, 48, 168, 336].map((hours) => (hours * DAY) / 24));
  let current, viewStart, viewEnd;

  for (const lane of recordings.flatMap((recording) => recording.lanes)) {
    lane.levels = Uint8Array.from(atob(lane.base64), (character) => character.charCodeAt(0));
  }

  // Piecewise linear interpolation from the knots `inputs` to `outputs`, which also extrapolates.
  function interpolate(value, inputs, outputs) {
    const next = inputs.findIndex((knot) => knot >= value), after = next < 0 ? inputs.length - 1 : Math.max(next, 1);
    const fraction = (value - inputs[after - 1]) / (inputs[after] - inputs[after - 1]);
    return outputs[after - 1] + fraction * (outputs[after] - outputs[after - 1]);
  }

  const toCoordinate = (step) => (current.knots.length ? interpolate(step, ...current.knots) : step);
  const toStep = (coordinate) => (current.knots.length ? interpolate(coordinate, current.knots[1], current.knots[0]) : coordinate);
  const hasClock = () => !["steps", "numbers"].includes(current.kind);

  // Formats a coordinate down to the unit that `resolution`, in microseconds, needs.
  function formatCoordinate(coordinate, resolution) {
    if (current.kind === "steps") return Math.round(coordinate).toLocaleString("en");
    if (current.kind === "numbers") return String(Number(coordinate.toPrecision(12)));
    // Coordinates are already in local time, so they are formatted as UTC.
    const text = new Date(Math.round(coordinate / 1000)).toISOString().replace("T", " ");
    const end = resolution >= DAY ? 10 : resolution >= 60 * SECOND ? 16 : resolution >= SECOND ? 19 : 23;
    if (current.kind === "dates") return text.slice(0, resolution >= 12 * MONTH ? 4 : resolution >= MONTH ? 7 : end);
    const days = Math.floor(coordinate / DAY);
    return (days ? `${days} d ` : "") + text.slice(11, Math.max(end, 16));
  }

  function findRoundInterval(minimum) {
    const power = 10 ** Math.floor(Math.log10(minimum));
    return power * [1, 2, 5, 10].find((multiple) => multiple * power >= minimum);
  }

  function listMultiples(first, last, interval, origin = 0) {
    const start = Math.ceil((first - origin) / interval), count = Math.floor((last - origin) / interval) - start + 1;
    return Array.from({ length: count }, (_, index) => origin + (start + index) * interval);
  }

  // Returns round coordinates that are at least `minimum` apart, and their interval.
  function computeTicks(first, last, minimum) {
    if (current.kind === "dates" && minimum > 14 * DAY) {
      const nMonths = [1, 2, 3, 6, 12].find((count) => count * MONTH >= minimum) ?? 12 * findRoundInterval(minimum / 12 / MONTH);
      const [firstMonth, lastMonth] = [first, last].map((coordinate) => new Date(coordinate / 1000)).map((date) => 12 * date.getUTCFullYear() + date.getUTCMonth());
      const ticks = listMultiples(firstMonth, lastMonth, nMonths).map((month) => 1000 * Date.UTC(Math.floor(month / 12), month % 12));
      return [ticks.filter((tick) => tick >= first), nMonths * MONTH];
    }
    const interval = hasClock() && minimum > SECOND
      ? CLOCK_INTERVALS.find((candidate) => candidate >= minimum) ?? DAY * findRoundInterval(minimum / DAY)
      : findRoundInterval(Math.max(minimum, current.kind === "steps" ? 1 : hasClock() ? 1000 : 0));
    return [listMultiples(first, last, interval, current.kind === "dates" ? FIRST_MONDAY : 0), interval];
  }

  function drawAxis(width) {
    const first = toCoordinate(Math.round(viewStart)), last = toCoordinate(Math.round(viewEnd));
    const [ticks, interval] = computeTicks(first, last, ((last - first) * MIN_TICK_SPACING) / Math.max(width, 4 * MIN_TICK_SPACING));
    let minLeft = 0, previousLabel = "";
    context.textAlign = "left";
    for (const tick of ticks) {
      const x = ((toStep(tick) - viewStart) / (viewEnd - viewStart)) * width;
      // A label omits its date if the previous one has the same.
      const label = formatCoordinate(tick, interval), isSameDay = current.kind === "dates" && label.startsWith(previousLabel.slice(0, 10) + " ");
      const text = isSameDay ? label.slice(11) : label, textWidth = context.measureText(text).width;
      const left = Math.min(Math.max(x - textWidth / 2, 0), width - textWidth);
      if (left < minLeft) continue;
      context.fillRect(Math.min(x, width - 1), HEIGHT - AXIS_HEIGHT, 1, 5);
      context.fillText(text, left, HEIGHT - 4);
      minLeft = left + textWidth + 8;
      previousLabel = label;
    }
    const resolution = Math.min((last - first) / 30, DAY);
    getElement("visible-range").textContent = `${formatCoordinate(first, resolution)} to ${formatCoordinate(last, resolution)}`;
  }

  function drawSegments(width) {
    const toX = (step) => Math.min(Math.max((step - viewStart) / (viewEnd - viewStart), 0), 1) * width;
    context.textAlign = "center";
    current.regimes.forEach((regime, segment) => {
      const left = toX(current.starts[segment]), size = toX(current.starts[segment + 1]) - left;
      if (!size || regime === -1) return;
      const [colour, textColour] = regime === OUTLIER_REGIME ? [TEXT_COLOUR, "#fff"] : colours[regime];
      context.fillStyle = colour;
      context.fillRect(left, 0, Math.max(size, 1), BAND_HEIGHT);
      context.globalAlpha = 0.16;
      context.fillRect(left, BAND_HEIGHT, size, HEIGHT - BAND_HEIGHT - AXIS_HEIGHT);
      context.globalAlpha = 1;
      context.fillStyle = textColour;
      if (size > 14) context.fillText(regime === OUTLIER_REGIME ? "?" : regime, left + size / 2, 15);
    });
  }

  function drawLane({ levels, range }, channel, width) {
    const top = BAND_HEIGHT + channel * LANE_HEIGHT, nBins = levels.length / 2, binsPerStep = nBins / current.nSteps;
    const toY = (level) => top + LANE_HEIGHT - 3 - (level / (NAN_LEVEL - 1)) * (LANE_HEIGHT - 21);
    const first = Math.floor(viewStart * binsPerStep), last = Math.min(Math.ceil(viewEnd * binsPerStep), nBins - 1);
    const stride = Math.max(1, Math.floor((last - first) / (2 * width)));
    const spikes = [];
    let isConnected = false;
    context.beginPath();
    for (let bin = first; bin <= last; bin += stride) {
      let low = NAN_LEVEL, high = -1;
      for (let index = bin; index < Math.min(bin + stride, nBins); index++) {
        if (levels[2 * index] === NAN_LEVEL) continue;
        low = Math.min(low, levels[2 * index]);
        high = Math.max(high, levels[2 * index + 1]);
      }
      const x = ((bin / binsPerStep - viewStart) / (viewEnd - viewStart)) * width;
      if (high >= 0) {
        context[isConnected ? "lineTo" : "moveTo"](x, toY(low));
        context.lineTo(x + 0.01, toY(high));
      }
      isConnected = high >= 0;
      if (high === NAN_LEVEL - 1) spikes.push(["▲", x, toY(high) + 7]);
      if (low === 0) spikes.push(["▼", x, toY(low) + 2]);
    }
    context.stroke();
    context.textAlign = "center";
    for (const spike of spikes) context.fillText(...spike);
    context.textAlign = "left";
    context.fillText([channels[channel], range].filter(Boolean).join(" · "), 4, top + 13);
  }

  function drawRange(start, stop) {
    const size = Math.min(Math.max(stop - start, 20), current.nSteps), width = canvas.clientWidth;
    viewStart = Math.min(Math.max(start, 0), current.nSteps - size);
    viewEnd = viewStart + size;
    canvas.style.height = `${HEIGHT}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = HEIGHT * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: "12px system-ui, sans-serif", strokeStyle: TEXT_COLOUR, lineWidth: 0.7, lineJoin: "round", lineCap: "round" });
    drawSegments(width);
    context.fillStyle = MUTED_COLOUR;
    current.lanes.forEach((lane, channel) => drawLane(lane, channel, width));
    drawAxis(width);
  }

  function zoomView(factor, fraction = 0.5) {
    const size = Math.max((viewEnd - viewStart) * factor, 20), start = viewStart + fraction * (viewEnd - viewStart - size);
    drawRange(start, start + size);
  }

  function selectRecording(recordingIndex, start = 0, stop = Infinity) {
    getElement("recording").selectedIndex = recordingIndex;
    current = recordings[recordingIndex];
    drawRange(start, stop);
  }

  getElement("recording").onchange = (event) => selectRecording(event.target.selectedIndex);
  getElement("zoom-in").onclick = () => zoomView(0.5);
  getElement("zoom-out").onclick = () => zoomView(2);
  getElement("zoom-reset").onclick = () => drawRange(0, Infinity);
  canvas.ondblclick = (event) => zoomView(0.4, event.offsetX / canvas.clientWidth);
  canvas.onwheel = (event) => {
    // When fully zoomed out, the wheel scrolls the page.
    if (event.deltaY > 0 && viewEnd - viewStart === current.nSteps) return;
    event.preventDefault();
    zoomView(event.deltaY > 0 ? 1.25 : 0.8, event.offsetX / canvas.clientWidth);
  };
  canvas.onkeydown = (event) => {
    const size = viewEnd - viewStart;
    const start = { ArrowLeft: viewStart - size / 4, ArrowRight: viewStart + size / 4, Home: 0, End: current.nSteps }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || (start ?? factor) === undefined) return;
    event.preventDefault();
    if (factor) zoomView(factor);
    else drawRange(start, start + size);
  };
  canvas.onpointermove = (event) => {
    const shift = (event.movementX / canvas.clientWidth) * (viewEnd - viewStart);
    if (event.buttons) drawRange(viewStart - shift, viewEnd - shift);
  };
  for (const link of document.querySelectorAll("[data-span]")) {
    const [recordingIndex, start, stop] = link.dataset.span.split(" ").map(Number), margin = (stop - start) / 2;
    link.onclick = () => recordingIndex < recordings.length && selectRecording(recordingIndex, start - margin, stop + margin);
  }
  addEventListener("resize", () => drawRange(viewStart, viewEnd));
  selectRecording(0);
})();
