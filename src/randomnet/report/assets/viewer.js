"use strict";
// The dialog that overlays one series on its cluster's bands, and the list of labelled examples.

const NO_NEIGHBOUR = 65535, N_NEIGHBOURS = 5;

function initializeViewer(members, embedded, renderer) {
  const dialog = getElement("viewer");
  const examples = new Map(embedded.examples.map(([row, name]) => [members.rowToTableIndex.get(row), name]));
  let currentIndex, returnFocusTo;

  function drawCurves(index) {
    const embeddedIndex = members.tableToEmbeddedIndex[index], cluster = [...members.clusters.keys()].indexOf(members.cluster[index]);
    const [anomalyChannel, anomalyCycle, anomalyInterval] = embedded.anomalies[members.rows[index]] ?? [];
    const panels = embedded.panels.toSorted((a, b) => (b.channel === anomalyChannel) - (a.channel === anomalyChannel));
    for (const panel of panels) {
      let curve = renderer.decodeCurve(embedded.curves[panel.source], embeddedIndex);
      if (panel.isShape) {
        const [mean, deviation] = renderer.getArray(embedded.moments[panel.channel]).subarray(2 * embeddedIndex);
        curve = curve.map((value) => (value - mean) / (deviation || Infinity));
      }
      const hasBand = members.cluster[index] >= 0, chart = renderer.decodeChart(panel.charts[hasBand ? cluster : 0]);
      chart.scale = chart.ownScale ?? chart.scale;
      const values = curve.filter((value) => !Number.isNaN(value));
      const scaleValues = [...values, ...(hasBand || !values.length ? chart.scale.slice(0, 2) : [])];
      chart.scale = [Math.min(...scaleValues), Math.max(...scaleValues), chart.scale[2]];
      chart.layers = chart.layers.filter(({ role, isSparse }) => hasBand && role !== "exemplar" && !isSparse);
      const isSparse = Boolean(renderer.getArray(embedded.isSparse[panel.source])[embeddedIndex]);
      chart.layers.push({ role: "series", rows: [curve], colour: "var(--text)", cluster: -1, isSparse });
      if (panel.channel === anomalyChannel && panel.cycle === anomalyCycle) chart.highlight = anomalyInterval;
      const figure = appendElement(getElement("curves"), "figure"), caption = appendElement(figure, "figcaption");
      appendElement(caption, "span", "verbatim", `${chart.title} `);
      appendElement(caption, "small", "", chart.note);
      const plot = appendElement(figure, "div", "plot"), [low, high] = [Math.min(...values), Math.max(...values)];
      const range = values.length ? `runs from ${formatNumber(low, (high - low || low) / 50)} to ${formatNumber(high, (high - low || high) / 50)}` : "has no values";
      Object.assign(plot, { role: "img", ariaLabel: `${chart.title}: the series ${range}.` });
      renderer.drawChart(plot, chart);
    }
  }

  function renderNeighbours(embeddedIndex) {
    const neighbours = renderer.getArray(embedded.neighbours).subarray(N_NEIGHBOURS * embeddedIndex, N_NEIGHBOURS * (embeddedIndex + 1));
    for (const index of [...neighbours].filter((neighbour) => neighbour !== NO_NEIGHBOUR).map((neighbour) => members.embeddedToTableIndex[neighbour])) {
      const item = appendElement(getElement("nearest"), "li"), idCell = appendElement(item, "span");
      members.appendLink(idCell, index);
      appendElement(idCell, "small", "verbatim", members.formatAttributes(index));
      members.appendChip(appendElement(item, "span"), index);
    }
  }

  function showSeries(index) {
    const embeddedIndex = members.tableToEmbeddedIndex[index], details = getElement("viewer-details");
    const appendDetail = (heading, text) => (appendElement(details, "dt", "verbatim", heading), appendElement(details, "dd", "verbatim", text));
    currentIndex = index;
    for (const id of ["viewer-details", "curves", "nearest", "example-status"]) getElement(id).replaceChildren();
    getElement("viewer-title").textContent = members.id[index];
    getElement("viewer-reason").textContent = members.reason?.[index] ? `Odd: ${members.reason[index]}` : "";
    members.appendChip(appendDetail("Cluster", ""), index);
    if (members.confidence?.[index] >= 0) {
      appendDetail("Confidence", formatScore(members.confidence[index]));
      appendDetail("Outlier score", formatScore(members.outlier[index]));
    }
    if (embeddedIndex >= 0) appendDetail("Values", `${formatCount(renderer.getArray(embedded.counts)[embeddedIndex])} of ${formatCount(embedded.nValues)}`);
    for (const [name, values] of members.varyingAttributes) if (values[index]) appendDetail(name, values[index]);
    if (embeddedIndex >= 0) {
      drawCurves(index);
      renderNeighbours(embeddedIndex);
    }
    getElement("no-curve-note").hidden = embeddedIndex >= 0;
    getElement("overlay-note").hidden = embeddedIndex < 0 || members.cluster[index] < 0;
    getElement("neighbours").hidden = !getElement("nearest").children.length;
    getElement("example-form").hidden = members.cluster[index] < 0;
    getElement("example-name").value = examples.get(index) ?? members.clusters.get(members.cluster[index]).name;
    for (const element of document.querySelectorAll("svg .current")) element.classList.remove("current");
    for (const element of document.querySelectorAll(`svg [data-row="${members.rows[index]}"]`)) element.classList.add("current");
    // Non-modal in a wide viewport, so that the page stays usable for selecting other series.
    if (!dialog.open) innerWidth < 900 ? dialog.showModal() : dialog.show();
    dialog.scrollTop = 0;
    getElement("viewer-title").focus();
  }

  function renderExamples() {
    getElement("examples-list").replaceChildren();
    for (const [index, name] of examples) {
      const row = getElement("examples-list").insertRow();
      members.appendLink(row.insertCell(), index);
      appendElement(row, "td", "verbatim", name);
      const removeButton = appendElement(appendElement(row, "td", "numeric"), "button", "link", "Remove");
      removeButton.ariaLabel = `Remove ${members.id[index]}`;
      removeButton.addEventListener("click", () => {
        examples.delete(index);
        renderExamples();
        getElement("examples").focus();
      });
    }
    getElement("example-names").replaceChildren(...[...new Set(examples.values())].map((name) => new Option(name)));
    getElement("download-examples").hidden = !examples.size;
  }

  document.addEventListener("click", ({ target }) => {
    const trigger = target.closest("[data-row]");
    if (!trigger) return;
    if (!dialog.contains(trigger)) returnFocusTo = trigger.closest(".keyboard-nav") ?? trigger;
    showSeries(members.rowToTableIndex.get(Number(trigger.dataset.row)));
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && dialog.close());
  dialog.addEventListener("close", () => returnFocusTo.focus({ preventScroll: true }));
  getElement("close").addEventListener("click", () => dialog.close());
  getElement("example-form").addEventListener("submit", (event) => {
    event.preventDefault();
    examples.set(currentIndex, getElement("example-name").value.trim());
    renderExamples();
    getElement("example-status").textContent = `${examples.size} picked so far. `;
    const link = Object.assign(appendElement(getElement("example-status"), "a", "", "Download them"), { href: "#examples" });
    link.addEventListener("click", () => ((returnFocusTo = getElement("download-examples")), dialog.close()));
  });
  getElement("download-examples").addEventListener("click", () => {
    members.downloadCsv("examples.csv", [...examples.keys()], [["name", (index) => examples.get(index)]]);
  });
  renderExamples();
}

// Arrow keys move to the container's nearest series in that direction, and Enter opens it.
function addKeyboardNavigation(container) {
  const DIRECTIONS = { ArrowRight: [1, 0], ArrowLeft: [-1, 0], ArrowDown: [0, 1], ArrowUp: [0, -1] };
  const getCentre = (element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return [x + width / 2, y + height / 2];
  };
  container.addEventListener("keydown", (event) => {
    const elements = [...container.querySelectorAll("[data-row]")], current = container.querySelector(".current");
    if (event.key === "Enter") (current ?? elements[0]).dispatchEvent(new MouseEvent("click", { bubbles: true }));
    else if (event.key in DIRECTIONS) {
      const [dx, dy] = DIRECTIONS[event.key], [x, y] = getCentre(current ?? elements[0]);
      const costs = elements.map(getCentre).map(([a, b]) => {
        const projection = (a - x) * dx + (b - y) * dy;
        return projection > 0.01 ? projection + 3 * Math.abs((a - x) * dy - (b - y) * dx) : Infinity;
      });
      const minCost = Math.min(...costs), next = !current ? elements[0] : minCost < Infinity ? elements[costs.indexOf(minCost)] : current;
      current?.classList.remove("current");
      next.classList.add("current");
      container.nextElementSibling.textContent = next.querySelector("title").textContent;
    } else return;
    event.preventDefault();
  });
}
