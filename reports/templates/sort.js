// A click on a heading sorts each group of rows by that column; rows without a number go last.
for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const isNumber = heading.classList.contains("number");
    const before = heading.getAttribute("aria-sort");
    const sign = (before ? before === "descending" : !isNumber) ? 1 : -1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const cell = (row) => row.cells[heading.cellIndex];
    const value = (row) => Number(cell(row).dataset.value?.replace("inf", "Infinity"));
    const order = isNumber
      ? (a, b) => Number.isNaN(value(a)) - Number.isNaN(value(b)) || sign * (value(a) - value(b)) || 0
      : (a, b) => sign * cell(a).textContent.localeCompare(cell(b).textContent, undefined, { numeric: true });
    for (const body of heading.closest("table").tBodies) {
      body.append(...[...body.querySelectorAll("tr:not(.group)")].sort(order));
    }
  });
}
