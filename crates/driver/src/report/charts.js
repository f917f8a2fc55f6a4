// The timeline and the register pressure. Both draw at most one shape a pixel, however long the kernel is.

const DATA = JSON.parse(document.getElementById("data").textContent);
const UNIT_COLOURS = ["#7c5cd6", "#3b82d6", "#7d8ba1", "#14a394", "#d9822b", "#a8895a"];
const CAUSE_COLOURS = {
  memory: "#d9822b", lds: "#14a394", scalar_memory: "#a8895a", alu_result: "#3b82d6", matrix_result: "#d4549b",
  matrix_unit: "#b3a3e6", padding: "#dc4444", overhead: "#d8b935", issue: "#8a8f3c",
};
const WORK_COLOUR = "#596579";
const REGISTER_FILES = [["SGPRs", "#7d8ba1"], ["VGPRs", "#3b82d6"], ["AGPRs", "#7c5cd6"]];
const AXIS_COLOUR = "#8892a2";
const GUTTER = 92;

/** A canvas that follows its width. `draw` gets its context and the width of the plot right of the gutter. */
function chart(height, description, draw) {
  const canvas = Object.assign(document.createElement("canvas"), { role: "img", ariaLabel: description });
  canvas.style.height = `${height}px`;
  canvas.redraw = () => {
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(GUTTER, 0);
    Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    draw(context, canvas.clientWidth - GUTTER);
  };
  canvas.fractionAt = (event) => (event.offsetX - GUTTER) / (canvas.clientWidth - GUTTER);
  canvas.onpointerleave = () => showTip(null);
  new ResizeObserver(canvas.redraw).observe(canvas);
  return canvas;
}

function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

function drawText(context, text, x, y, textAlign) {
  Object.assign(context, { fillStyle: getComputedStyle(document.querySelector("header p")).color, textAlign });
  context.fillText(text, x, y);
}

function fill(context, colour, alpha, x, y, width, height) {
  Object.assign(context, { fillStyle: colour, globalAlpha: alpha });
  context.fillRect(x, y, width, height);
  context.globalAlpha = 1;
}

/** The last index whose value is at most `value`, in a sorted array. */
function lastAtMost(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}

/** The cycles that every timeline shows. They share it, so that two files are drawn to one scale. */
const view = {
  start: 0,
  span: 1,
  limit: 1,
  show(start, span) {
    this.span = Math.min(Math.max(span, 16), this.limit);
    this.start = Math.min(Math.max(start, 0), this.limit - this.span);
    document.querySelectorAll("canvas.timeline").forEach((canvas) => canvas.redraw());
  },
};

const LANE = 17;

/** One row for each unit that `region` uses, and one for its stalls. */
function timeline(code, region, describe, choose) {
  const used = new Set(code.unit.slice(region.first, region.end));
  const units = [...DATA.units.keys()].filter((unit) => used.has(unit));
  const bottom = (units.length + 1) * LANE;
  const canvas = chart(bottom + 18, "Timeline of modelled cycles for each unit", (context, width) => {
    [...units.map((unit) => DATA.units[unit]), "Stalled"].forEach((name, row) => {
      drawText(context, name, -8, (row + 0.5) * LANE, "right");
      fill(context, AXIS_COLOUR, 0.08, 0, row * LANE + 1, width, LANE - 2);
    });
    drawCycleAxis(context, width, bottom);
    context.beginPath();
    context.rect(0, 0, width, bottom);
    context.clip();
    drawSteps(context, width, code, region, units);
    drawMark(context, width, region.figures.floor, bottom, [3, 3]);
    drawMark(context, width, region.figures.modelled_cycles, bottom, []);
  });
  canvas.className = "timeline";
  const cycleAt = (event) => view.start + canvas.fractionAt(event) * view.span;
  const positionAt = (event) => {
    const [cycle, unit] = [cycleAt(event), units[Math.floor(event.offsetY / LANE)]];
    if (event.offsetX < GUTTER || cycle > region.figures.modelled_cycles) return undefined;
    let position = region.first + lastAtMost(region.reached, cycle);
    const isOther = () => code.unit[position] !== unit || region.issueOf(position) > cycle;
    while (unit !== undefined && position >= region.first && isOther()) position--;
    return position >= region.first ? position : undefined;
  };
  addPanAndZoom(canvas, cycleAt, (event) => choose(positionAt(event)));
  canvas.addEventListener("pointermove", (event) => showTip(event, describe(positionAt(event))));
  return canvas;
}

function drawCycleAxis(context, width, bottom) {
  const rough = Math.max(1, (view.span * 70) / width);
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  drawText(context, "modelled cycle", -8, bottom + 10, "right");
  for (let cycle = Math.ceil(view.start / step) * step; cycle < view.start + view.span; cycle += step) {
    const x = ((cycle - view.start) * width) / view.span;
    fill(context, AXIS_COLOUR, 0.25, x, 0, 1, bottom + 3);
    if (x < width - 20) drawText(context, cycle.toLocaleString("en"), x, bottom + 10, x < 10 ? "left" : "center");
  }
}

function drawSteps(context, width, code, region, units) {
  const scale = width / view.span;
  const painted = new Map();
  // `layer` names a row and a kind of shape. What lies within the pixels that it has covered is left out.
  const paint = (layer, row, colour, alpha, start, cycles) => {
    const left = Math.max((start - view.start) * scale, painted.get(layer) ?? -1);
    const right = (start + cycles - view.start) * scale;
    if (right <= left || left > width) return;
    const length = Math.max(right - left, 0.7);
    painted.set(layer, left + length);
    const gap = alpha === 1 && length > 4 ? 1 : 0;
    fill(context, colour, alpha, left, row * LANE + 2, length - gap, LANE - 4);
  };
  const [first, last] = [view.start - region.longestLatency, view.start + view.span].map((cycle) => lastAtMost(region.reached, cycle));
  for (let position = region.first + first; position <= region.first + last; position++) {
    const [step, unit, stall] = [position - region.first, code.unit[position], region.stallAt.get(position)];
    if (stall) paint(-1, units.length, CAUSE_COLOURS[stall.cause.key], 1, region.reached[step], stall.lost);
    if (unit === null) continue;
    const [row, issue] = [units.indexOf(unit), region.issueOf(position)];
    paint(2 * row, row, UNIT_COLOURS[unit], 0.2, issue, region.latency[step]);
    paint(2 * row + 1, row, UNIT_COLOURS[unit], 1, issue, region.busy[step]);
  }
}

function drawMark(context, width, cycle, bottom, dashes) {
  const x = Math.min(((cycle - view.start) * width) / view.span, cycle <= view.start + view.span ? width - 1 : Infinity);
  context.strokeStyle = getComputedStyle(document.body).color;
  context.setLineDash(dashes);
  context.beginPath();
  context.moveTo(x, 0);
  context.lineTo(x, bottom);
  context.stroke();
}

function addPanAndZoom(canvas, cycleAt, click) {
  let dragged = 0;
  canvas.addEventListener("wheel", (event) => {
    const span = view.span * Math.exp(event.deltaY / 400);
    // Zoomed all the way out, the wheel scrolls the page.
    if (span >= view.span && view.span === view.limit) return;
    event.preventDefault();
    view.show(cycleAt(event) - canvas.fractionAt(event) * Math.max(span, 16), span);
  }, { passive: false });
  canvas.onpointerdown = (event) => {
    dragged = 0;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    dragged += Math.abs(event.movementX);
    view.show(view.start - (event.movementX * view.span) / (canvas.clientWidth - GUTTER), view.span);
  });
  canvas.onclick = (event) => dragged < 4 && click(event);
  canvas.ondblclick = () => view.show(0, view.limit);
}

/** The live registers over the whole function, with `region` shaded. `top` is the count at the upper edge. */
function pressureChart(code, region, top, describe, choose) {
  const [height, count] = [72, code.text.length];
  const canvas = chart(height + 6, "Live registers at each instruction", (context, width) => {
    const y = (registers) => 6 + (height - 6) * (1 - registers / top);
    for (const registers of [0, top / 2, top]) {
      drawText(context, String(registers), -8, y(registers), "right");
      fill(context, AXIS_COLOUR, 0.25, 0, y(registers), width, 1);
    }
    const length = region.end - region.first;
    if (length < count) fill(context, "#3b82d6", 0.12, (region.first * width) / count, 6, Math.max(1, (length * width) / count), height - 6);
    code.pressure.forEach((live, file) => {
      if (!live.some((registers) => registers > 0)) return;
      context.beginPath();
      for (let x = 0; x < width; x++) {
        const first = Math.floor((x * count) / width);
        const within = live.slice(first, Math.max(first + 1, Math.floor(((x + 1) * count) / width)));
        context.lineTo(x, y(within.reduce((most, registers) => Math.max(most, registers), 0)));
      }
      Object.assign(context, { strokeStyle: REGISTER_FILES[file][1], lineWidth: 1.5 }).stroke();
    });
  });
  const positionAt = (event) => event.offsetX < GUTTER ? undefined : Math.min(count - 1, Math.floor(canvas.fractionAt(event) * count));
  canvas.onpointermove = (event) => showTip(event, describe(positionAt(event)));
  canvas.onclick = (event) => choose(positionAt(event));
  return canvas;
}
