
// One panel for each file. Text from the inputs only ever becomes text nodes.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

function coloured(className, background, ...children) {
  const made = element("span", className, ...children);
  made.style.background = background;
  return made;
}

const number = (value) => value.toLocaleString("en");
const heading = (title, note) => element("h3", "", title, element("small", "", note));
const legend = (entries) => element("div", "legend", ...entries.map(([name, colour]) => element("span", "", coloured("swatch", colour), name)));

/** `columns` are [title, width, class]; each row has its `cells`, what a click does, and whether it is chosen. */
function table(columns, rows) {
  const head = columns.map(([title, width, className]) => {
    const cell = element("th", className === "number" ? className : "", title);
    cell.style.width = width;
    return cell;
  });
  const body = element("tbody", "");
  for (const { cells, act, isChosen } of rows) {
    const row = element("tr", isChosen ? "chosen" : "", ...cells.map((cell, index) => element("td", columns[index][2], ...[cell].flat())));
    for (const cell of row.cells) cell.title = cell.textContent;
    body.append(Object.assign(row, { tabIndex: 0, onclick: act, onkeydown: (event) => event.key === "Enter" && act() }));
  }
  return element("div", "scrolls", element("table", "", element("thead", "", element("tr", "", ...head)), body));
}

/** A function's loops, then its single pass. */
function regionsOf(code) {
  return (code.regions ??= code.traces.map((trace, index) => {
    const isLoop = index < code.figures.loops.length;
    const figures = isLoop ? code.figures.loops[index] : code.figures.single_pass;
    const stallAt = new Map(trace.stalls.map(([position, lost, cause, awaited, producer]) => [position, { lost, cause: DATA.causes[cause], awaited, producer }]));
    const name = isLoop ? figures.label ?? `loop at line ${figures.line}` : "all code, once";
    const issueOf = (position) => trace.reached[position - trace.first] + (stallAt.get(position)?.lost ?? 0);
    const longestLatency = trace.latency.reduce((longest, latency) => Math.max(longest, latency), 0);
    return { ...trace, end: trace.first + trace.reached.length, isLoop, figures, stallAt, name, issueOf, longestLatency };
  }));
}

function explain(code, { cause, awaited, producer }) {
  const source = producer === null ? "" : `, from line ${code.line[producer]}: ${code.text[producer].split(" ")[0]}`;
  return cause.name + (awaited ? ` (${awaited})` : "") + source;
}

class Panel {
  constructor(file) {
    this.file = file;
    this.article = element("article", "");
    this.chooseFunction(file.functions.reduce((longest, code) => (code.text.length > longest.text.length ? code : longest), file.functions[0]));
  }

  chooseFunction(code) {
    this.code = code;
    this.regions = code ? regionsOf(code) : [];
    const loops = this.regions.filter((region) => region.isLoop);
    const weight = (region) => region.figures.instructions;
    this.region = loops.reduce((main, loop) => (weight(loop) > weight(main) ? loop : main), this.regions[0]);
  }

  render() {
    const sections = [[this.title()], this.region ? this.resources() : [this.code?.figures.not_analysed ?? "No code."]];
    if (this.region) sections.push(this.loops(), this.timeline(), this.stalls(), this.pressure(), this.listing());
    this.article.replaceChildren(...sections.map((parts) => element("section", "", ...parts)));
    this.article.querySelector("tr.chosen")?.scrollIntoView({ block: "nearest", container: "nearest" });
    if (this.region) this.list.show(this.region.first);
  }

  title() {
    const { name, arch, waveSize, functions } = this.file;
    const choice = Object.assign(element("select", ""), { ariaLabel: "Function" });
    for (const code of functions) choice.add(new Option(`${code.figures.kind} ${code.figures.name}`, "", false, code === this.code));
    choice.onchange = () => {
      const chosen = functions[choice.selectedIndex];
      for (const panel of panels) {
        const namesake = panel === this ? chosen : panel.file.functions.find((code) => code.figures.name === chosen.figures.name);
        if (namesake) panel.chooseFunction(namesake);
      }
      renderAll();
    };
    const size = this.code ? `, ${number(this.code.figures.instructions)} instructions, ${number(this.code.figures.code_bytes)} bytes` : "";
    return element("div", "title", element("h2", "", name, element("small", "", `${arch}, wave${waveSize}${size}`)), this.code && choice);
  }

  resources() {
    const { figures, occupancyReason } = this.code;
    const figure = (value, name, note) => element("div", "", element("b", "", value), name, element("small", "", note));
    const registers = (key, name) => figure(number(figures[key]), name, figures.peak_live && `${figures.peak_live[key]} live at most`);
    const bytes = (value, name, note) => value !== null && figure(number(value), name, note);
    return [element("div", "figures",
      registers("vgprs", "VGPRs"),
      figures.agprs > 0 && registers("agprs", "AGPRs"),
      registers("sgprs", "SGPRs"),
      bytes(figures.lds_bytes, "LDS", "bytes, static"),
      bytes(figures.scratch_bytes, "scratch", "bytes"),
      figure(`${figures.occupancy.waves} of ${figures.occupancy.max_waves}`, "waves a SIMD", occupancyReason))];
  }

  /** The region of another panel that stands for `region` of this one. */
  counterpart(region, other) {
    if (other.code?.figures.name !== this.code.figures.name) return undefined;
    const inOrder = other.regions.length === this.regions.length ? other.regions[this.regions.indexOf(region)] : undefined;
    return other.regions.find(({ name }) => name === region.name) ?? inOrder;
  }

  loops() {
    const MOST_SHOWN = 200;
    const longest = [...this.regions].sort((a, b) => b.figures.instructions - a.figures.instructions).slice(0, MOST_SHOWN);
    const rows = longest.sort((a, b) => b.isLoop - a.isLoop || a.first - b.first).map((region) => {
      const { modelled_cycles: cycles, floor, matrix_cycles, matrix_use, line, last_line } = region.figures;
      const before = this === panels[0] ? undefined : this.counterpart(region, panels[0])?.figures.modelled_cycles;
      const change = before && Math.round((100 * (cycles - before)) / before);
      const changed = change ? element("span", change < 0 ? "better" : "worse", `${change < 0 ? "−" : "+"}${Math.abs(change)}% `) : "";
      const act = () => {
        for (const panel of panels) panel.region = panel === this ? region : this.counterpart(region, panel) ?? panel.region;
        renderAll();
      };
      const cells = [region.name, `${line}–${last_line}`, [changed, element("b", "", number(cycles))], number(floor),
        `${(cycles / Math.max(floor, 1)).toPrecision(3)}×`, matrix_cycles ? `${Math.round(100 * matrix_use)}%` : "–", shares(region.figures)];
      return { cells, act, isChosen: region === this.region };
    });
    const columns = [["Loop", "19%", "code"], ["Lines", "14%", ""], ["Modelled cycles", "17%", "number"], ["Floor", "9%", "number"],
      ["Ratio", "9%", "number"], ["Matrix use", "12%", "number"], ["Where they go", "auto", ""]];
    const omitted = this.regions.length > MOST_SHOWN && element("small", "", `The longest of ${number(this.regions.length - 1)} loops.`);
    return [table(columns, rows), omitted];
  }

  timeline() {
    const { name, isLoop, figures } = this.region;
    const parts = partsOf(figures).map(([part, colour, cycles]) => [`${part} ${number(cycles)}`, colour]);
    return [
      heading(isLoop ? `One iteration of ${name}` : "All code, once", "pale: result in flight; dashed: the floor; scroll to zoom, drag to pan"),
      timeline(this.code, this.region, (position) => this.describe(position), (position) => this.list.choose(position)),
      legend(parts),
    ];
  }

  stalls() {
    const rows = this.region.top.slice(0, 5).map((position, rank) => {
      const stall = this.region.stallAt.get(position);
      const cause = [coloured("swatch", CAUSE_COLOURS[stall.cause.key]), explain(this.code, stall)];
      return { cells: [number(this.region.figures.stalls[rank].modelled_cycles), this.code.line[position], this.code.text[position], cause], act: () => this.list.choose(position) };
    });
    const columns = [["Cycles", "52px", "number"], ["Line", "58px", "number"], ["Instruction", "28%", "code"], ["Cause", "auto", ""]];
    return [heading("Top stalls", "in modelled cycles"), rows.length ? table(columns, rows) : "None."];
  }

  pressure() {
    const peaks = panels.flatMap((panel) => Object.values(panel.code?.figures.peak_live ?? {}));
    const top = Math.ceil(Math.max(1, ...peaks) / 16) * 16;
    if (!this.code.figures.peak_live) return [heading("Register pressure", "unknown, because the VGPR banks are")];
    const files = REGISTER_FILES.filter((_, file) => this.code.pressure[file].some((live) => live > 0));
    return [
      heading("Register pressure", "live registers from the first instruction to the last; shaded: the chosen loop"),
      pressureChart(this.code, this.region, top, (position) => this.describe(position), (position) => this.list.choose(position)),
      legend(files),
    ];
  }

  listing() {
    this.list = new Listing(this.code, (position) => this.regionAt(position));
    const titles = ["line", "cycle", "stall", "VGPRs"].map((title) => element("span", "gutter", title));
    return [heading("Listing", "modelled cycles count from the top of each loop"), element("div", "row heading", ...titles), this.list.element];
  }

  /** The region whose times are shown for an instruction: its loop, unless all code is chosen. */
  regionAt(position) {
    const loops = this.region.isLoop ? this.regions : [];
    return loops.find(({ first, end }) => first <= position && position < end) ?? this.region;
  }

  describe(position) {
    if (position === undefined) return "";
    const { code } = this;
    const region = this.regionAt(position);
    const stall = region.stallAt.get(position);
    const live = REGISTER_FILES.map(([name], file) => code.pressure[file][position] && `${code.pressure[file][position]} ${name}`).filter(Boolean);
    return [
      `${code.line[position]}: ${code.text[position]}`,
      code.unit[position] !== null && `issues in modelled cycle ${number(region.issueOf(position))}`,
      stall && `stalls for ${stall.lost}: ${explain(code, stall)}`,
      live.length > 0 && `live: ${live.join(", ")}`,
    ].filter(Boolean).join("\n");
  }
}

/** Work, then each cause of stalls, as [name, colour, cycles]. */
function partsOf(figures) {
  const lost = DATA.causes.filter(({ key }) => figures.lost_cycles[key]).map(({ key, name }) => [name, CAUSE_COLOURS[key], figures.lost_cycles[key]]);
  return [["work", WORK_COLOUR, figures.instructions], ...lost];
}

function shares(figures) {
  return element("div", "bar", ...partsOf(figures).map(([name, colour, cycles]) => {
    const part = Object.assign(coloured("", colour), { title: `${name}: ${cycles} modelled cycles` });
    part.style.flex = `${cycles} 0 0`;
    return part;
  }));
}

/** Only the rows in view exist, so its length costs nothing. */
class Listing {
  static ROW = 19;
  static VISIBLE = 24;

  constructor(code, regionAt) {
    Object.assign(this, { code, regionAt, entries: [], rowOf: [], rows: element("div", "rows") });
    const labels = Map.groupBy(code.labels, ([position]) => position);
    for (const position of code.text.keys()) {
      for (const [, label] of labels.get(position) ?? []) this.entries.push(label);
      this.rowOf.push(this.entries.push(position) - 1);
    }
    const track = element("div", "", this.rows);
    track.style.height = `${(this.entries.length + 1) * Listing.ROW}px`;
    this.element = Object.assign(element("div", "listing", track), { tabIndex: 0, onscroll: () => this.draw() });
  }

  choose(position) {
    if (position === undefined) return;
    this.chosen = position;
    this.show(position, 8);
    this.element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  show(position, rowsAbove = 1) {
    this.element.scrollTop = (this.rowOf[position] - rowsAbove) * Listing.ROW;
    this.draw();
  }

  draw() {
    const first = Math.round(this.element.scrollTop / Listing.ROW);
    const visible = this.entries.slice(first, first + Listing.VISIBLE);
    this.rows.replaceChildren(...visible.map((entry) => (typeof entry === "string" ? this.label(entry) : this.row(entry))));
  }

  label(name) {
    return element("div", "row", ...[1, 2, 3, 4].map(() => element("span", "gutter")), element("span", "label", `${name}:`));
  }

  row(position) {
    const { code } = this;
    const [region, unit] = [this.regionAt(position), code.unit[position]];
    const stall = region.stallAt.get(position);
    const isRoutine = stall?.cause.key === "overhead";
    const tint = stall && !isRoutine ? `${CAUSE_COLOURS[stall.cause.key]}38` : "none";
    const row = element("div", position === this.chosen ? "row chosen" : "row",
      element("span", "gutter", code.line[position]),
      element("span", "gutter", unit !== null && region.issueOf(position)),
      coloured(isRoutine ? "gutter" : "gutter lost", tint, stall?.lost),
      element("span", "gutter", code.pressure[1][position]),
      coloured("unit", UNIT_COLOURS[unit] ?? "none"),
      element("span", unit === null ? "sync" : "", code.text[position]),
      stall && !isRoutine && coloured("note", tint, explain(code, stall)),
      element("span", "comment", code.comment[position]));
    return Object.assign(row, { title: stall ? explain(code, stall) : "" });
  }
}

function renderAll() {
  view.limit = Math.max(16, ...panels.map((panel) => panel.region?.figures.modelled_cycles ?? 0));
  Object.assign(view, { start: 0, span: view.limit });
  panels.forEach((panel) => panel.render());
}

const panels = DATA.files.map((file) => new Panel(file));
document.title = `${DATA.files.map((file) => file.name).join(" and ")}: Wavesmith report`;
document.querySelector("main").append(...panels.map((panel) => panel.article));
renderAll();
