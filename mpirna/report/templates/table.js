const table = document.querySelector("#samples table");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator(undefined, { numeric: true });

function compare(one, other) {
  if (!("value" in one.dataset)) return collator.compare(one.textContent, other.textContent);
  const valueOf = (cell) => (cell.dataset.value === "nan" ? -1 : Number(cell.dataset.value));
  return valueOf(one) - valueOf(other);
}

headings.forEach((heading, column) =>
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows.sort((one, other) => sign * compare(one.cells[column], other.cells[column]));
    table.tBodies[0].replaceChildren(...rows);
  }),
);

document.querySelector("#samples input")?.addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of rows) {
    row.hidden = ![row.cells[0], row.cells[1]].some((cell) => cell.textContent.toLowerCase().includes(wanted));
  }
});
