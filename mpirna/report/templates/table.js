// Sorting and filtering the table of samples.
const table = document.querySelector("#samples table");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const filterBox = document.querySelector("#samples input");
const collator = new Intl.Collator(undefined, { numeric: true });
const WORD_COLUMNS = 3;

function numberIn(cell) {
  return cell.textContent === "" ? -1 : parseFloat(cell.textContent.replaceAll(",", ""));
}

function sortBy(heading, column) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const compare = heading.dataset.key
    ? (one, other) => numberIn(one) - numberIn(other)
    : (one, other) => collator.compare(one.textContent, other.textContent);
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  rows.sort((one, other) => sign * compare(one.cells[column], other.cells[column]));
  table.tBodies[0].replaceChildren(...rows);
}

function filterRows() {
  const wanted = filterBox.value.trim().toLowerCase();
  for (const row of rows) {
    const words = [...row.cells].slice(0, WORD_COLUMNS);
    row.hidden = !words.some((cell) => cell.textContent.toLowerCase().includes(wanted));
  }
}

headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
filterBox.addEventListener("input", filterRows);
// After Back or a reload, a browser may have filled the box again.
window.addEventListener("pageshow", filterRows);
