"use strict";
// A calendar heat map of the cluster of each day, week, month or year.

// Widths are in cells of one week each, except CELL_SIZE, which is in SVG units.
const DAY_MS = 86400000, CELL_SIZE = 16, MONTH_WIDTH = 4.36, MAX_SOURCES = 500;

function initializeCalendar(members, [column, period], markedDays = []) {
  const marks = markedDays.map(([name, dates]) => [name, new Set(dates.map(Date.parse))]);
  const select = getElement("calendar-source"), container = getElement("calendar-grid"), sources = new Map();
  const times = members.ids[column][1].map((text) => Date.parse(text.slice(0, 10)));
  const otherIdColumns = members.ids.filter((_, idColumn) => idColumn !== column);
  times.forEach((_, index) => {
    const name = otherIdColumns.map(([, parts]) => parts[index]).filter(Boolean).join(" / ");
    if (!sources.has(name)) sources.set(name, []);
    sources.get(name).push(index);
  });
  const listedSources = [...sources].slice(0, MAX_SOURCES), optionIndices = listedSources.map(([, indices]) => indices);
  for (const [name] of listedSources) select.add(new Option(name));
  // The modal cluster of three or fewer series is not informative.
  if (sources.size > 3) {
    select.add(new Option("All series: the commonest cluster"), 0);
    optionIndices.unshift([...times.keys()]);
  }
  select.selectedIndex = 0;
  select.hidden = sources.size < 2;

  // Returns a cell for each time, with the index of a series in its modal cluster.
  function findModalClusters(indices) {
    const byTime = new Map();
    for (const index of indices) {
      if (!byTime.has(times[index])) byTime.set(times[index], { counts: new Map(), maxCount: 0, total: 0 });
      const cell = byTime.get(times[index]), count = (cell.counts.get(members.cluster[index]) ?? 0) + 1;
      cell.counts.set(members.cluster[index], count);
      cell.total += 1;
      if (count > cell.maxCount) Object.assign(cell, { maxCount: count, index });
    }
    return [...byTime].sort(([a], [b]) => a - b);
  }

  function drawCalendar() {
    const cells = findModalClusters(optionIndices[select.selectedIndex]), isYearly = period === "year";
    const getYear = (time) => new Date(time).getUTCFullYear(), firstYear = getYear(cells[0][0]);
    const spacing = Math.min(...cells.slice(1).map(([time], offset) => (time - cells[offset][0]) / DAY_MS), period === "day" ? 1 : 366);
    const isDaily = spacing < 7, blockHeight = isDaily ? 7.7 : 1, width = isDaily ? 1 : isYearly ? 5.3 : spacing < 28 ? spacing / 7 : Math.round(spacing / 30) * MONTH_WIDTH;
    const getBlockIndex = (year) => (isYearly ? Math.floor(year / 10) - Math.floor(firstYear / 10) : year - firstYear);
    const nBlocks = getBlockIndex(getYear(cells.at(-1)[0])) + 1;
    container.replaceChildren();
    const svg = appendSvgElement(container, "svg", { viewBox: `-72 -18 ${54 * CELL_SIZE + 72} ${nBlocks * blockHeight * CELL_SIZE + 18}` });
    const appendLabel = (x, y, text) => (appendSvgElement(svg, "text", { x, y }).textContent = text);
    for (let offset = 0; offset < (isYearly ? 10 : 12); offset++) {
      const month = new Date(Date.UTC(2001, offset)).toLocaleString("en", { month: "short", timeZone: "UTC" });
      appendLabel(offset * CELL_SIZE * (isYearly ? 5.3 : MONTH_WIDTH), -6, isYearly ? `+${offset}` : month);
    }
    for (let offset = 0; offset < nBlocks; offset++) {
      appendLabel(-72, offset * blockHeight * CELL_SIZE + 12, isYearly ? 10 * (Math.floor(firstYear / 10) + offset) : firstYear + offset);
      if (isDaily) ["Mon", "Wed", "Fri", "Sun"].forEach((day, row) => appendLabel(-32, (offset * blockHeight + 2 * row) * CELL_SIZE + 12, day));
    }
    for (const [time, { index, maxCount, total }] of cells) {
      const year = getYear(time), weekday = (new Date(time).getUTCDay() + 6) % 7, day = (time - Date.UTC(year, 0)) / DAY_MS;
      const week = isDaily ? Math.ceil((day - weekday) / 7) : Math.floor(day / 7);
      const x = CELL_SIZE * (isYearly ? (year % 10) * width : spacing < 28 ? week : new Date(time).getUTCMonth() * MONTH_WIDTH);
      const y = CELL_SIZE * (getBlockIndex(year) * blockHeight + (isDaily ? weekday : 0)), cluster = members.cluster[index];
      const { name, style } = members.clusters.get(cluster), cell = appendSvgElement(svg, "g", { style, "data-row": members.rows[index] });
      appendSvgElement(cell, "rect", { x, y, width: width * CELL_SIZE - 1.5, height: CELL_SIZE - 1.5, rx: 2 });
      appendSvgElement(cell, "text", { x: x + (width * CELL_SIZE - 1.5) / 2, y: y + 10.5 }).textContent = cluster;
      const markText = marks.map(([markName, markedTimes]) => (markedTimes.has(time) ? ` · ${markName}` : "")).join("");
      cell.classList.toggle("marked", Boolean(markText));
      const countText = total > 1 ? `, for ${maxCount} of ${total} series` : "";
      appendSvgElement(cell, "title", {}).textContent = `${members.ids[column][1][index]}: cluster ${cluster} ${name}`.trim() + countText + markText;
    }
  }

  select.addEventListener("change", drawCalendar);
  drawCalendar();
}
