// The heat maps of pairs of samples, whose cells can be read by pointer, touch or keyboard.
const MAX_LABELS = 24;

function shorten(name) {
  return name.length > 15 ? `${name.slice(0, 3)}…${name.slice(-11)}` : name;
}

function setUpMap(name, map) {
  const canvas = document.querySelector(`#${name} canvas`);
  const caption = document.querySelector(`#${name} output`);
  const pen = canvas.getContext("2d");
  const levels = bytesIn(map.levels);
  const count = map.samples.length;
  const margin = count <= MAX_LABELS ? 200 : 24;
  const edge = (place) => Math.round(margin + (place * (canvas.width - margin)) / count);
  const size = (place) => edge(place + 1) - edge(place);
  // This is the row and the column of the cell that is being read, if any.
  let cursor = null;

  for (let row = 0; row < count; row++) {
    for (let column = 0; column < count; column++) {
      const level = levels[row * count + column];
      pen.fillStyle = level ? shade((level - 1) / 254, [241, 244, 247], [0, 60, 100]) : "#e6c88c";
      pen.fillRect(edge(column), edge(row), size(column), size(row));
    }
  }
  const cells = pen.getImageData(0, 0, canvas.width, canvas.height);

  function drawLabel(sample, place) {
    const middle = edge(place) + size(place) / 2;
    const weight = sample === picked ? "bold " : "";
    Object.assign(pen, { font: `${weight}20px sans-serif`, textBaseline: "middle", fillStyle: "#46515c", textAlign: "right" });
    pen.fillText(shorten(names[sample]), margin - 28, middle, margin - 28);
    pen.setTransform(0, -1, 1, 0, middle, margin - 28);
    pen.textAlign = "left";
    pen.fillText(shorten(names[sample]), 0, 0, margin - 28);
    pen.resetTransform();
  }

  function outline(left, top, width, height) {
    for (const [strokeStyle, lineWidth] of [["white", 7], ["#1d2730", 3]]) {
      Object.assign(pen, { strokeStyle, lineWidth });
      pen.strokeRect(left, top, width, height);
    }
  }

  function paint() {
    pen.putImageData(cells, 0, 0);
    map.samples.forEach((sample, place) => {
      pen.fillStyle = colours[sample];
      pen.fillRect(margin - 22, edge(place), 16, size(place));
      pen.fillRect(edge(place), margin - 22, size(place), 16);
      if (count <= MAX_LABELS) drawLabel(sample, place);
    });
    const row = map.samples.indexOf(picked);
    if (row >= 0) outline(margin, edge(row), canvas.width - margin - 2, size(row));
    if (cursor && cursor[0] !== row) cursor = null;
    if (cursor) outline(edge(cursor[1]), edge(row), size(cursor[1]), size(row));
    caption.textContent = cursor ? textAt(cursor) : "";
  }

  function textAt([row, column]) {
    const level = levels[row * count + column];
    const correlation = level ? (map.low + ((1 - map.low) * (level - 1)) / 254).toFixed(2) : "unknown";
    const verdict = { 0: "undecided", 1: "different", 255: "same" }[level];
    return `${names[map.samples[row]]} and ${names[map.samples[column]]}: ${name === "identity" ? verdict : correlation}`;
  }

  function cellAt(event) {
    const placeOf = (offset) => Math.floor((((offset * canvas.width) / canvas.clientWidth - margin) * count) / (canvas.width - margin));
    return [event.offsetY, event.offsetX].map(placeOf);
  }

  function read(cell) {
    cursor = cell.map((place) => Math.min(Math.max(place, 0), count - 1));
    pick(map.samples[cursor[0]]);
  }

  canvas.addEventListener("click", (event) => {
    const [row, column] = cellAt(event);
    // A label stands for its sample's cell on the diagonal.
    read([row < 0 ? column : row, column < 0 ? row : column]);
  });
  canvas.addEventListener("mousemove", (event) => {
    const cell = cellAt(event);
    canvas.title = cell.every((place) => place >= 0 && place < count) ? textAt(cell) : "";
  });
  canvas.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [across, down] = ARROWS[event.key];
    read(cursor ? [cursor[0] + down, cursor[1] + across] : [map.samples.indexOf(picked), 0]);
  });
  painters.push(paint);
}

for (const [name, map] of Object.entries(maps)) setUpMap(name, map);
