"use strict";

// The region tree. Rows come parents first, and text is only ever read, never written as HTML.
function startTree(section) {
  const body = section.querySelector("tbody"), search = section.querySelector("[type=search]");
  const finestOnly = section.querySelector("[type=checkbox]"), status = section.querySelector("output");
  const top = { children: [] }, path = [top], nodes = [];
  for (const row of body.rows) {
    const level = Number(row.dataset.level), button = row.querySelector("button");
    const node = { row, button, children: [], open: "open" in row.dataset, order: nodes.length };
    node.text = row.cells[0].textContent.replace(/\s+/g, " ").trim().toLowerCase();
    path[level].children.push(node);
    path[level + 1] = node;
    nodes.push(node);
    button?.addEventListener("click", () => { node.open = !node.open; show(); button.focus(); });
  }
  let column = -1, sign = 1, query = "";

  function compare(a, b) {
    if (column < 1) return column ? a.order - b.order : sign * a.text.localeCompare(b.text);
    const [x, y] = [a, b].map((n) => parseFloat(n.row.cells[column].textContent.replaceAll(",", "")));
    return isNaN(x) - isNaN(y) || sign * (x - y) || a.order - b.order;
  }

  // A match is listed with its ancestors, and brings its descendants.
  function mark(node, underMatch) {
    node.match = query !== "" && node.text.includes(query);
    node.leads = node.children.map((child) => mark(child, underMatch || node.match)).includes(true);
    node.wanted = query === "" || underMatch || node.match || node.leads;
    return node.match || node.leads;
  }

  function opened(parent) {
    const children = parent.children.filter((node) => node.wanted).sort(compare);
    return children.flatMap((node) => [node, ...(node.open ? opened(node) : [])]);
  }

  function show() {
    const finest = nodes.filter((node) => node.wanted && !node.children.length);
    const shown = finestOnly.checked ? finest.sort(compare) : opened(top);
    for (const node of shown) {
      node.row.classList.toggle("match", Boolean(node.match));
      node.button?.setAttribute("aria-expanded", node.open);
    }
    body.classList.toggle("flat", finestOnly.checked);
    body.replaceChildren(...shown.map((node) => node.row));
    status.textContent = `${shown.length} of ${nodes.length} rows`;
  }

  function find() {
    query = search.value.replace(/\s+/g, " ").trim().toLowerCase();
    top.children.forEach((node) => mark(node, false));
    for (const node of nodes) node.open = query ? node.leads : "open" in node.row.dataset;
    show();
  }

  const headings = [...section.querySelectorAll("thead th")];
  headings.forEach((heading, index) => heading.addEventListener("click", () => {
    sign = index === column ? -sign : index ? -1 : 1;
    column = index;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    show();
  }));
  search.addEventListener("input", find);
  finestOnly.addEventListener("change", show);
  find();
}

function unpack(text) {
  return new Int16Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

// Takes z, y, x to screen right, down and away. It only turns, so it never mirrors the brain.
function camera(yaw, pitch) {
  const [cy, sy, cp, sp] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
  return [[sy, 0, cy], [-sp * cy, cp, sp * sy], [cp * cy, sp, -cp * sy]];
}

function along(axis, data, at) {
  return axis[0] * data[at] + axis[1] * data[at + 1] + axis[2] * data[at + 2];
}

// Points of the surface pile up where it is seen edge on, which draws it like glass.
function drawSurface(context, surface, axes, scale, cellPixels) {
  const { width, height } = context.canvas, side = Math.max(2, 1.4 * cellPixels);
  const [columns, rows] = [width, height].map((length) => Math.ceil(length / side));
  const sums = new Float32Array(columns * rows), image = new ImageData(columns, rows);
  for (let at = 0; at < surface.length; at += 3) {
    const x = (columns - 1) / 2 + along(axes[0], surface, at) * scale / side, left = Math.floor(x);
    const y = (rows - 1) / 2 + along(axes[1], surface, at) * scale / side, upper = Math.floor(y);
    if (left < 0 || left >= columns - 1 || upper < 0 || upper >= rows - 1) continue;
    for (const down of [0, 1]) for (const right of [0, 1]) {
      sums[(upper + down) * columns + left + right] += Math.abs((left + 1 - right - x) * (upper + 1 - down - y));
    }
  }
  const layer = (side / cellPixels) ** 2;
  sums.forEach((sum, n) => image.data.set([150, 175, 205, 200 * (1 - Math.exp(-sum / layer / 11))], 4 * n));
  const small = new OffscreenCanvas(columns, rows);
  small.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingQuality = "high";
  context.drawImage(small, (width - columns * side) / 2, (height - rows * side) / 2, columns * side, rows * side);
}

// Shaded balls, the near over the far. A colour of null hides its dots.
function drawDots(context, dots, axes, scale, colours, reach) {
  const { width, height } = context.canvas, image = context.getImageData(0, 0, width, height);
  const nearest = new Float32Array(width * height).fill(Infinity), pixels = image.data;
  const least = Math.min(3, Math.max(0.75, 130 / Math.sqrt(dots.length / 5)));
  for (let at = 0; at < dots.length; at += 5) {
    const colour = colours[dots[at + 4]];
    if (!colour) continue;
    const x = width / 2 + along(axes[0], dots, at) * scale, y = height / 2 + along(axes[1], dots, at) * scale;
    const depth = along(axes[2], dots, at), radius = Math.max(least, Math.min(dots[at + 3], reach / 15) * scale);
    const light = 0.85 - 0.35 * depth / reach;
    for (let row = Math.max(0, Math.ceil(y - radius)); row <= y + radius && row < height; row++) {
      for (let column = Math.max(0, Math.ceil(x - radius)); column <= x + radius && column < width; column++) {
        const off = ((column - x) ** 2 + (row - y) ** 2) / radius ** 2, n = row * width + column;
        if (off > 1 || depth > nearest[n]) continue;
        nearest[n] = depth;
        for (let k = 0; k < 3; k++) pixels[4 * n + k] = colour[k] * light * (1.1 - 0.5 * off);
      }
    }
  }
  context.putImageData(image, 0, 0);
}

function drawCompass(context, axes, letters, umPerPixel) {
  const { width, height } = context.canvas, [x, y] = [95, height - 95];
  const barUm = 10 ** Math.floor(Math.log10(umPerPixel * width / 3)), bar = barUm / umPerPixel;
  Object.assign(context, { font: "22px sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { fillStyle: "#fff", strokeStyle: "#8a949e", lineWidth: 2 });
  [...letters].forEach((letter, n) => {
    const [right, down] = [0, 1].map((k) => axes[k][n >> 1] * (n % 2 ? 1 : -1));
    if (letter === " " || Math.hypot(right, down) < 0.3) return;
    context.stroke(new Path2D(`M${x} ${y}l${50 * right} ${50 * down}`));
    context.fillText(letter, x + 72 * right, y + 72 * down);
  });
  context.fillRect(width - 50 - bar, height - 30, bar, 4);
  context.fillText(barUm < 1000 ? `${barUm} µm` : `${barUm / 1000} mm`, width - 50 - bar / 2, height - 48);
}

function startView(figure, scene, surface) {
  const canvas = figure.querySelector("canvas"), dots = unpack(canvas.dataset.dots);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const boxes = [...figure.querySelectorAll("[data-colour]")], zoom = figure.querySelector("[type=range]");
  let reach = Number(scene.cell), [yaw, pitch] = [-0.9, 0.55], asked = false;
  for (let at = 0; at < surface.length; at += 3) reach = Math.max(reach, Math.hypot(...surface.subarray(at, at + 3)));

  function draw() {
    const axes = camera(yaw, pitch), scale = zoom.value * canvas.height / 2.05 / reach;
    const colours = boxes.map((box) => box.checked ? box.dataset.colour.match(/\w\w/g).map((n) => parseInt(n, 16)) : null);
    context.fillStyle = "#0b0e12";
    context.fillRect(0, 0, canvas.width, canvas.height);
    drawSurface(context, surface, axes, scale, scene.cell * scale);
    drawDots(context, dots, axes, scale, colours, reach);
    drawCompass(context, axes, scene.sides || " z y x", scene.unitUm / scale);
    asked = false;
  }

  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    yaw -= event.movementX / 150;
    pitch += event.movementY / 150;
    if (!asked) asked = requestAnimationFrame(draw);
  });
  for (const button of figure.querySelectorAll("[data-turns]")) {
    button.addEventListener("click", () => {
      [yaw, pitch] = button.dataset.turns.split(" ").map((turns) => turns * 2 * Math.PI);
      draw();
    });
  }
  figure.addEventListener("input", draw);
  draw();
}

document.querySelectorAll(".tree").forEach(startTree);
const scene = document.getElementById("scene")?.dataset, surface = scene && unpack(scene.surface);
document.querySelectorAll(".view").forEach((figure) => startView(figure, scene, surface));
