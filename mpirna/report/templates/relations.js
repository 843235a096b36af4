{
  const section = document.querySelector("#relations");
  const { samples, notes, dots, maps } = JSON.parse(section.querySelector("script").textContent);
  const choice = section.querySelector("select");
  const palette = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#1d2730", "#8a6fc9", "#8c6d31", "#b5bd00"];
  const shade = (share, from, to) => `rgb(${from.map((start, n) => start + share * (to[n] - start))})`;
  const shorten = (name) => (name.length > 15 ? `${name.slice(0, 3)}…${name.slice(-11)}` : name);

  // Many numbers get a ramp. Otherwise the commonest values get a colour each, and the others grey.
  function colouring(values) {
    const counts = new Map();
    for (const value of values) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
    const numbers = [...counts.keys()].map(Number).sort((one, other) => one - other);
    if (counts.size > palette.length && numbers.every(Number.isFinite)) {
      const [low, high] = [numbers[0], numbers.at(-1)];
      const colourOf = (value) => (value === "" ? "#aab1b9" : shade((value - low) / (high - low), [240, 200, 0], [70, 0, 130]));
      return [colourOf, [low, high].map((value) => [value, colourOf(value)])];
    }
    const commonest = [...counts.keys()].sort((one, other) => counts.get(other) - counts.get(one));
    const colours = new Map(commonest.slice(0, palette.length).map((value, n) => [value, palette[n]]));
    const others = values.some((value) => !colours.has(value)) ? [["other or none", "#aab1b9"]] : [];
    return [(value) => colours.get(value) ?? "#aab1b9", [...colours, ...others]];
  }

  function drawMap(name, map, colours) {
    const canvas = section.querySelector(`#${name} canvas`);
    const pen = canvas.getContext("2d");
    const [levels, count] = [atob(map.levels), map.samples.length];
    const margin = count <= 24 ? 200 : 24;
    const edge = (place) => Math.round(margin + (place * (canvas.width - margin)) / count);
    pen.clearRect(0, 0, canvas.width, canvas.height);
    Object.assign(pen, { font: "20px sans-serif", textBaseline: "middle" });
    map.samples.forEach((sample, row) => {
      const [at, size] = [edge(row), edge(row + 1) - edge(row)];
      for (let column = 0; column < count; column++) {
        const level = levels.charCodeAt(row * count + column);
        pen.fillStyle = level ? shade((level - 1) / 254, [241, 244, 247], [0, 60, 100]) : "#e6c88c";
        pen.fillRect(edge(column), at, edge(column + 1) - edge(column), size);
      }
      pen.fillStyle = colours[sample];
      pen.fillRect(margin - 22, at, 16, size);
      pen.fillRect(at, margin - 22, size, 16);
      if (count > 24) return;
      Object.assign(pen, { fillStyle: "#46515c", textAlign: "right" });
      pen.fillText(shorten(samples[sample]), margin - 28, at + size / 2, margin - 28);
      pen.setTransform(0, -1, 1, 0, at + size / 2, margin - 28);
      pen.textAlign = "left";
      pen.fillText(shorten(samples[sample]), 0, 0, margin - 28);
      pen.resetTransform();
    });
    canvas.onmousemove = (event) => {
      const placeOf = (offset) => Math.floor((((offset * canvas.width) / canvas.clientWidth - margin) * count) / (canvas.width - margin));
      const [row, column] = [placeOf(event.offsetY), placeOf(event.offsetX)];
      if (Math.min(row, column) < 0 || Math.max(row, column) >= count) return canvas.removeAttribute("title");
      const level = levels.charCodeAt(row * count + column);
      const value = (map.low + ((1 - map.low) * (level - 1)) / 254).toFixed(2);
      const verdict = !level ? "undecided" : name !== "identity" ? value : level > 1 ? "same" : "different";
      canvas.title = `${samples[map.samples[row]]} and ${samples[map.samples[column]]}: ${verdict}`;
    };
  }

  function draw() {
    const values = choice ? notes[choice.selectedIndex][1] : null;
    const [colourOf, legend] = values ? colouring(values) : [null, []];
    const colours = samples.map((_, n) => (values ? colourOf(values[n]) : palette[0]));
    section.querySelectorAll("#components circle").forEach((dot, n) => {
      dot.setAttribute("fill", colours[dots[n]]);
      dot.setAttribute("r", dots.length > 200 ? 2.5 : 5);
    });
    section.querySelector(".legend").replaceChildren(
      ...legend.map(([text, colour]) => {
        const [entry, box] = [document.createElement("span"), document.createElement("i")];
        box.style.background = colour;
        entry.append(box, text);
        return entry;
      }),
    );
    for (const [name, map] of Object.entries(maps)) drawMap(name, map, colours);
  }

  choice?.addEventListener("change", draw);
  draw();
}
