// Picking a sample in a chart by pointer or keyboard, and marking the picked one in each chart.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function bytesIn(text) {
  return Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
}

// Return each sample's points in the chart's own units: one for a dot or a column, many for a curve, or none.
function pointsIn(svg) {
  const { width, height, kind, xs, places } = svg.dataset;
  const bytes = bytesIn(places);
  if (kind === "curves") {
    const across = xs.split(",").map(Number);
    return names.map((_, sample) => {
      const levels = [...bytes.subarray(sample * across.length, (sample + 1) * across.length)];
      return levels.flatMap((level, place) => (level ? [[width * across[place], height * (1 - (level - 1) / 254)]] : []));
    });
  }
  const numbers = new DataView(bytes.buffer);
  return names.map((_, sample) => {
    const x = numbers.getUint16(4 * sample, true);
    const y = numbers.getUint16(4 * sample + 2, true);
    return x && y ? [[(width * (x - 1)) / 65534, height * (1 - (y - 1) / 65534)]] : [];
  });
}

function shape(name, attributes) {
  const element = document.createElementNS(document.querySelector("svg").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function markerOf(points, kind, colour) {
  if (kind === "curves") {
    const line = points.join(" ");
    return [shape("polyline", { points: line, class: "halo" }), shape("polyline", { points: line, stroke: colour })];
  }
  const [[cx, cy]] = points;
  return [shape("circle", { cx, cy, r: 5, fill: colour })];
}

function setUpChart(svg) {
  const { kind, key } = svg.dataset;
  const column = headings.findIndex((heading) => key && heading.dataset.key === key);
  const caption = svg.closest("figure").querySelector("output");
  const marker = svg.appendChild(shape("g", { class: "marker" }));
  let allPoints;
  // They are decoded only when they are needed, since a page may have a million.
  const pointsOf = (sample) => (allPoints ??= pointsIn(svg))[sample];
  const present = () => [...names.keys()].filter((sample) => pointsOf(sample).length);

  painters.push(() => {
    const points = picked === null ? [] : pointsOf(picked);
    marker.replaceChildren(...(points.length ? markerOf(points, kind, colours[picked]) : []));
    const figure = points.length && column >= 0 ? `: ${rowOf[picked].cells[column].textContent}` : "";
    caption.textContent = points.length ? names[picked] + figure : "";
  });

  svg.addEventListener("click", (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const distanceTo = ([pointX, pointY]) => Math.hypot(pointX - x, kind === "columns" ? 0 : pointY - y);
    const samples = present();
    const distances = samples.map((sample) => Math.min(...pointsOf(sample).map(distanceTo)));
    const shortest = distances.reduce((one, other) => Math.min(one, other));
    pickOrDrop(samples[distances.indexOf(shortest)]);
  });

  svg.tabIndex = 0;
  svg.addEventListener("keydown", (event) => {
    const step = ARROWS[event.key]?.[0];
    if (!step) return;
    event.preventDefault();
    const samples = present().sort((one, other) => pointsOf(one)[0][0] - pointsOf(other)[0][0]);
    const place = samples.indexOf(picked);
    const next = place < 0 ? Math.min(step, 0) : place + step;
    pick(samples.at(next % samples.length));
  });
}

document.querySelectorAll("svg[data-kind]").forEach(setUpChart);
