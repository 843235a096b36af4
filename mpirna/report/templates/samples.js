// Each sample's colour, and the sample that is picked. A sample is known by its place in qc.csv.
const { notes, maps } = JSON.parse(document.querySelector("#data").textContent);
const choice = document.querySelector("#controls select");
const pickedButton = document.querySelector("#picked");
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b3294", "#8c6d31", "#b5bd00", "#f781bf"];
const NO_COLOUR = "#aab1b9";
const STATUS_COLOURS = new Map([["Fine", "#0072b2"], ["Flagged", "#d55e00"], ["Failed", "#1d2730"]]);

const rowOf = [];
for (const row of rows) rowOf[row.querySelector("button").dataset.sample] = row;
const names = rowOf.map((row) => row.cells[0].textContent);
const statuses = rowOf.map((row) => row.cells[1].textContent);

let colours = [];
let picked = null;
// These are called whenever the colours or the picked sample change.
const painters = [];

function shade(share, from, to) {
  return `rgb(${from.map((start, channel) => Math.round(start + share * (to[channel] - start)))})`;
}

// Each of these returns the colour of every sample, and the legend as pairs of a text and a colour.

function byStatus() {
  const legend = [...STATUS_COLOURS].filter(([status]) => statuses.includes(status));
  return [statuses.map((status) => STATUS_COLOURS.get(status)), legend];
}

function byNumbers(values, numbers) {
  const low = numbers[0];
  const high = numbers.at(-1);
  const colourOf = (value) => (value === "" ? NO_COLOUR : shade((value - low) / (high - low), [240, 200, 0], [70, 0, 130]));
  return [values.map(colourOf), [low, high].map((value) => [value, colourOf(value)])];
}

function byValues(values) {
  const counts = new Map();
  for (const value of values) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  const numbers = [...counts.keys()].map(Number).sort((one, other) => one - other);
  if (counts.size > PALETTE.length && numbers.every(Number.isFinite)) return byNumbers(values, numbers);
  // The commonest values get a colour each.
  const commonest = [...counts.keys()].sort((one, other) => counts.get(other) - counts.get(one));
  const colourOf = new Map(commonest.slice(0, PALETTE.length).map((value, place) => [value, PALETTE[place]]));
  const others = values.some((value) => !colourOf.has(value)) ? [["other or none", NO_COLOUR]] : [];
  return [values.map((value) => colourOf.get(value) ?? NO_COLOUR), [...colourOf, ...others]];
}

function chosenColouring() {
  if (choice.selectedIndex < notes.length) return byValues(notes[choice.selectedIndex][1]);
  return choice.value === "Sample" ? byValues(names) : byStatus();
}

function legendEntry([text, colour]) {
  const entry = document.createElement("span");
  const box = document.createElement("i");
  box.style.background = colour;
  entry.append(box, text);
  return entry;
}

function showChoices() {
  const [chosenColours, legend] = chosenColouring();
  colours = chosenColours;
  document.querySelector(".legend").replaceChildren(...legend.map(legendEntry));
  for (const element of document.querySelectorAll("[data-sample]")) {
    const colour = colours[element.dataset.sample];
    if (element.localName === "button") element.style.setProperty("--colour", colour);
    else element.setAttribute(element.localName === "polyline" ? "stroke" : "fill", colour);
  }
  pick(picked);
}

function pick(sample) {
  picked = sample;
  for (const element of document.querySelectorAll(".picked")) element.classList.remove("picked");
  for (const element of document.querySelectorAll(`[data-sample="${sample}"]`)) element.classList.add("picked");
  document.body.classList.toggle("has-picked", sample !== null);
  pickedButton.hidden = sample === null;
  if (sample !== null) {
    pickedButton.textContent = names[sample];
    pickedButton.style.setProperty("--colour", colours[sample]);
    revealRows(sample);
  }
  for (const paint of painters) paint();
}

// Scroll each table to the sample's row, and leave the page where it is.
function revealRows(sample) {
  for (const button of document.querySelectorAll(`.scroll button[data-sample="${sample}"]`)) {
    const box = button.closest(".scroll");
    const row = button.closest("tr");
    const top = row.offsetTop - box.querySelector("thead").offsetHeight;
    const isOutOfSight = top < box.scrollTop || row.offsetTop + row.offsetHeight > box.scrollTop + box.clientHeight;
    if (isOutOfSight && !row.hidden) box.scrollTop = top;
  }
}

function pickOrDrop(sample) {
  pick(sample === picked ? null : sample);
}

document.addEventListener("click", (event) => {
  // A chart that knows all its samples' places finds the nearest one itself.
  const element = event.target.closest("[data-sample]");
  if (element && !element.closest("svg[data-kind]")) pickOrDrop(Number(element.dataset.sample));
});
document.addEventListener("keydown", (event) => event.key === "Escape" && pick(null));
pickedButton.addEventListener("click", () => pick(null));
choice.addEventListener("change", showChoices);
// After Back or a reload, a browser may have set the control again.
window.addEventListener("pageshow", showChoices);
