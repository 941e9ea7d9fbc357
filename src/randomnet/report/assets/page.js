"use strict";

Promise.all([rendererPromise, decompressJson("members-payload"), decompressJson("viewer-payload")]).then(([renderer, columns, embedded]) => {
  const members = new MemberTable(columns, embedded.clusters);
  initializeViewer(members, embedded, renderer);
  if (embedded.calendar) initializeCalendar(members, embedded.calendar, embedded.markedDays);
  document.querySelectorAll(".keyboard-nav").forEach(addKeyboardNavigation);
  initializeTable(members, embedded.cuts);
  if (getElement("cut-count")) initializeCuts(members, embedded.cuts);
  getElement("own-scales")?.addEventListener("change", ({ target }) => {
    for (const plot of document.querySelectorAll(".cluster [data-chart]")) {
      const chart = renderer.decodeChart(plot.dataset.chart);
      plot.replaceChildren();
      renderer.drawChart(plot, target.checked ? { ...chart, scale: chart.ownScale } : chart);
    }
  });
});

// Hovering over or focusing a legend entry dims the medians of the other clusters.
for (const link of document.querySelectorAll("#medians [data-overlay-cluster]")) {
  const setHighlight = (isActive) => {
    for (const path of document.querySelectorAll("#medians path[data-overlay-cluster]")) {
      path.classList.toggle("dim", isActive && path.dataset.overlayCluster !== link.dataset.overlayCluster);
    }
  };
  for (const type of ["pointerenter", "focus"]) link.addEventListener(type, () => setHighlight(true));
  for (const type of ["pointerleave", "blur"]) link.addEventListener(type, () => setHighlight(false));
}
