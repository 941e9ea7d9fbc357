"use strict";
// Posts the viewer's example form to the review, instead of adding to a list for download.
{
  const answer = getElement("answer");
  document.addEventListener("click", ({ target }) => {
    const trigger = target.closest("[data-row]");
    if (trigger) answer.elements.row.value = trigger.dataset.row;
  }, { capture: true });
  document.addEventListener("submit", (event) => {
    if (event.target.id !== "example-form") return;
    event.preventDefault();
    event.stopPropagation();
    answer.elements.name.value = getElement("example-name").value;
    answer.submit();
  }, { capture: true });
}
