"use strict";
// The member table. `index` refers to these columns, and `row` to the original data.

const INITIAL_ROW_COUNT = 15, ROW_COUNT_INCREMENT = 200, MAX_PRINTED_ROWS = 1000, NO_PREVIOUS_CLUSTER = -2;
// The search ignores case and diacritics.
const normaliseText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const formatScore = (hundredths) => (hundredths < 0 ? "" : (hundredths / 100).toFixed(2));

class MemberTable {
  constructor(columns, clusters) {
    let currentRow = 0, embeddedCount = 0;
    Object.assign(this, columns);
    this.clusters = new Map(clusters.map(([cluster, name, style]) => [cluster, { name, style }]));
    this.rows = this.rowDeltas.map((delta) => (currentRow += delta));
    this.rowToTableIndex = new Map(this.rows.map((row, index) => [row, index]));
    this.embeddedToTableIndex = [...this.rows.keys()].filter((index) => this.isEmbedded[index]);
    this.tableToEmbeddedIndex = this.isEmbedded.map((isEmbedded) => (isEmbedded ? embeddedCount++ : -1));
    if (!this.ids.length) this.ids = [["series", this.rows.map(String)]];
    this.id = this.rows.map((_, index) => this.ids.map(([, parts]) => parts[index]).filter(Boolean).join(" / "));
    // Attributes that all series share carry no information.
    this.varyingAttributes = this.attributes.filter(([, values]) => new Set(values).size > 1);
  }

  formatAttributes(index) {
    const formatValue = (name, text) => (/^true$/i.test(text) ? name : /^false$/i.test(text) ? "" : text);
    return this.varyingAttributes.map(([name, values]) => formatValue(name, values[index])).filter(Boolean).join(" · ");
  }

  appendChip(parent, index) {
    const { name, style } = this.clusters.get(this.cluster[index]);
    appendElement(parent, "span", "chip", this.cluster[index]).style.cssText = style;
    if (name) appendElement(parent, "span", "verbatim", ` ${name}`);
  }

  appendLink(parent, index) {
    appendElement(parent, "button", "link verbatim", this.id[index] || "(no id)").dataset.row = this.rows[index];
  }

  // The id columns come first, and get the labels table's suffixes where their names collide.
  downloadCsv(fileName, indices, columns, attributes = []) {
    const deduplicateHeadings = (group, suffix, others) => {
      const usedHeadings = new Set([...group, ...others].map(([heading]) => heading));
      return group.map(([heading, values]) => {
        if (others.some(([other]) => other === heading)) while (usedHeadings.has(heading)) heading += suffix;
        return [heading, (index) => values[index]];
      });
    };
    const table = [...deduplicateHeadings(this.ids, "_id", columns), ...columns];
    table.push(...deduplicateHeadings(attributes, "_attribute", table));
    const rows = [table.map(([heading]) => heading), ...indices.map((index) => table.map(([, getCell]) => getCell(index)))];
    // Without the byte-order mark, Excel would misread accents.
    const text = `\ufeff${rows.map((cells) => cells.map(escapeCsvCell).join(",")).join("\n")}\n`;
    const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: fileName }).click();
  }
}

// Prefixes an apostrophe to text that a spreadsheet would evaluate, as the labels table does.
function escapeCsvCell(value) {
  let text = String(value);
  if (/^\s*[=+\-@]|^[\t\r]/.test(text) && !/^[+-]\d+(\.\d+)?$/.test(text)) text = `'${text}`;
  return /[",\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// The CSV column of each series' group in the tree's cut into `count` groups.
const buildGroupColumn = (members, cuts, count) => ["group", (index) => cuts.groups[count][members.branch[index]] ?? -1];

// Lists the groups of the selected cut of the tree, as links to their members.
function initializeCuts(members, cuts) {
  const select = getElement("cut-count");

  function renderGroups() {
    const branchesByGroup = Map.groupBy(cuts.sizes.keys(), (branch) => cuts.groups[select.value][branch]);
    getElement("cut-groups").replaceChildren();
    for (const [group, branches] of [...branchesByGroup].sort(([a], [b]) => a - b)) {
      const size = branches.reduce((sum, branch) => sum + cuts.sizes[branch], 0);
      const clusters = [...new Set(branches.map((branch) => cuts.clusters[branch]))].sort((a, b) => a - b);
      const item = appendElement(getElement("cut-groups"), "li"), link = appendElement(item, "a", "", `Group ${group}`);
      link.href = "#members";
      Object.assign(link.dataset, { cut: select.value, group });
      appendElement(item, "small", "", `${formatCount(size)} series of cluster${clusters.length > 1 ? "s" : ""} ${clusters.join(", ")}`);
    }
  }

  select.addEventListener("change", renderGroups);
  getElement("download-cut").addEventListener("click", () => {
    const columns = [buildGroupColumn(members, cuts, select.value), ["cluster", (index) => members.cluster[index]]];
    members.downloadCsv("groups.csv", [...members.rows.keys()], columns);
  });
  renderGroups();
}

function initializeTable(members, cuts) {
  const search = getElement("search"), filter = getElement("filter"), body = getElement("rows");
  const order = [...members.rows.keys()];
  let matches = order, visibleCount = INITIAL_ROW_COUNT, searchKeys, selectedGroup;

  function renderRows(count = visibleCount) {
    body.replaceChildren();
    for (const index of matches.slice(0, count)) {
      const row = body.insertRow(), idCell = row.insertCell();
      members.appendLink(idCell, index);
      if (members.formatAttributes(index)) appendElement(idCell, "small", "verbatim", members.formatAttributes(index));
      if (members.reason?.[index]) appendElement(idCell, "small", "reason verbatim", members.reason[index]);
      members.appendChip(row.insertCell(), index);
      for (const scores of [members.confidence, members.outlier].filter(Boolean)) appendElement(row, "td", "numeric", formatScore(scores[index]));
      if (members.previous) appendElement(row, "td", "numeric", members.previous[index] === NO_PREVIOUS_CLUSTER ? "new" : members.previous[index]);
    }
    const isTruncated = count < matches.length;
    getElement("show-more").hidden = !isTruncated;
    getElement("truncation-note").textContent = isTruncated ? `The list is cut: these are the first ${formatCount(count)} of ${formatCount(matches.length)}. The download has them all.` : "";
  }

  function applyFilter() {
    const query = normaliseText(search.value.trim());
    if (query) {
      searchKeys ??= members.id.map((id, index) => [normaliseText(id), normaliseText(members.formatAttributes(index))]);
      // An exact match comes first: "12" is also part of thousands of other ids.
      const isExact = (index) => searchKeys[index][0] === query;
      matches = order.filter((index) => searchKeys[index].some((key) => key.includes(query)));
      matches.sort((a, b) => isExact(b) - isExact(a));
    } else if (filter.value === "group") {
      matches = order.filter((index) => selectedGroup.column[1](index) === selectedGroup.group);
    } else if (filter.value === "odd") {
      matches = order.filter((index) => members.reason[index]);
    } else {
      matches = filter.value ? order.filter((index) => members.cluster[index] === Number(filter.value)) : order;
    }
    getElement("count").textContent = `${formatCount(matches.length)} of ${formatCount(order.length)} series${query && filter.value ? ", from all clusters" : ""}`;
    getElement("filter-label").textContent = query ? `Matching “${search.value.trim()}”` : filter.selectedOptions[0].text;
    renderRows();
  }

  function sortByColumn(button) {
    const heading = button.parentElement, values = members[button.dataset.sort];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const compareValues = values === members.id ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const isBlank = (index) => values[index] === -1;
    order.sort((a, b) => isBlank(a) - isBlank(b) || sign * compareValues(values[a], values[b]));
    applyFilter();
  }

  function downloadMatches() {
    const columns = [["cluster", (index) => members.cluster[index]]];
    if (filter.value === "group") columns.push(selectedGroup.column);
    if (members.confidence) {
      columns.push(
        ["confidence", (index) => formatScore(members.confidence[index])],
        ["outlier_score", (index) => formatScore(members.outlier[index])],
        ["odd", (index) => Boolean(members.reason[index])],
        ["reason", (index) => members.reason[index]],
      );
    }
    if ([...members.clusters.values()].some(({ name }) => name)) {
      columns.push(["name", (index) => members.clusters.get(members.cluster[index]).name]);
    }
    if (members.previous) {
      columns.push(["previous_cluster", (index) => (members.previous[index] === NO_PREVIOUS_CLUSTER ? "" : members.previous[index])]);
    }
    members.downloadCsv("members.csv", matches, columns, members.attributes);
  }

  search.addEventListener("input", applyFilter);
  filter.addEventListener("change", () => {
    search.value = "";
    applyFilter();
  });
  getElement("download").addEventListener("click", downloadMatches);
  getElement("show-more").addEventListener("click", () => {
    const firstNewRow = visibleCount;
    renderRows((visibleCount += ROW_COUNT_INCREMENT));
    body.rows[firstNewRow].querySelector("button").focus();
  });
  addEventListener("beforeprint", () => renderRows(matches.length <= MAX_PRINTED_ROWS ? matches.length : visibleCount));
  addEventListener("afterprint", () => renderRows());
  for (const button of document.querySelectorAll("[data-sort]")) button.addEventListener("click", () => sortByColumn(button));
  for (const link of document.querySelectorAll("[data-cluster]")) {
    link.addEventListener("click", () => {
      filter.value = link.dataset.cluster;
      filter.dispatchEvent(new Event("change"));
    });
  }
  getElement("tree")?.addEventListener("click", ({ target }) => {
    const { cut, group } = target.dataset;
    if (!cuts.groups[cut]) return;
    selectedGroup = { group: Number(group), column: buildGroupColumn(members, cuts, cut) };
    filter.querySelector("[value=group]")?.remove();
    filter.add(new Option(`Group ${group} of the tree's ${cut}`, "group", false, true));
    filter.dispatchEvent(new Event("change"));
  });
  applyFilter();
}
