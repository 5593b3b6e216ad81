// Draws the API's status, history and events. Whatever comes from the server enters the page as a
// text node, never as markup.
"use strict";

const REFRESH_MILLISECONDS = 2000;
const TABLE_LIMIT = 200;
const SERIES_COLOURS = 6;
const CHART = {width: 560, height: 150, left: 62, top: 8, bottom: 130};
const TONES = {RUNNING: "good", ABENDED: "error"};

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, style, ...children) => fill(document.createElement(tag), {class: style}, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const show = (id, ...children) => document.getElementById(id).replaceChildren(...children);

const count = (number) => Math.round(number).toLocaleString("en");
const brief = (number) => Number(number.toPrecision(3));

function bytes(number) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const unit = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), units.length - 1);
  return `${brief(number / 1000 ** unit)} ${units[unit]}`;
}

function duration(seconds) {
  if (seconds < 1) return `${brief(seconds * 1000)} ms`;
  if (seconds < 120) return `${brief(seconds)} s`;
  return seconds < 7200 ? `${brief(seconds / 60)} min` : `${brief(seconds / 3600)} h`;
}

const arrow = (above, below) => html("div", "arrow", html("div", "", above), html("div", "", below));

function stage(group, status) {
  const blamed = status.bottleneck?.group === group.name && status.bottleneck.stage !== "target";
  const tone = TONES[group.state] ?? "warning";
  return html("div", `stage ${blamed ? `bottleneck ${tone === "good" ? "warning" : tone}` : tone}`,
    html("div", "", html("strong", "", group.name), " ", html("span", "faint", group.kind)),
    group.state + (blamed ? ", the bottleneck" : ""),
    html("div", "", `lag ${duration(group.lag_seconds)}`),
    html("div", "", `${count(group.rows_per_second)} rows/s`));
}

function entrance(group) {
  if (group.kind === "extract") {
    return [html("div", "end", "Source"), arrow("WAL held", bytes(group.counters.source_held_bytes))];
  }
  if (group.kind === "collector") return [html("div", "end", "Sending host"), link(group)];
  return [arrow(`trail ${group.input}`, `${bytes(group.backlog_bytes)} waiting`)];
}

const link = (group) => arrow(`${bytes(group.bytes_per_second)}/s`,
  `round trip ${duration(group.counters.round_trip_microseconds / 1e6)}`);

function exit(group) {
  if (group.kind === "pump") {
    return [link(group), html("div", "end", html("div", "", "Target's host"),
      `lag ${duration(group.target_lag_seconds)}`)];
  }
  if (group.kind !== "replicat") return [];
  const folding = group.folding_ratio ? `folded ${brief(group.folding_ratio)} to 1` : "";
  return [arrow(`busy ${count(100 * group.busy.target)}%`, folding), html("div", "end", "Target")];
}

// One row for each way through the home: a reader with its trail's writer, or a writer alone.
function drawPipeline(status) {
  const feeds = (writer, reader) => writer.output !== null && writer.output === reader.input;
  const ends = status.groups.filter((group) => !status.groups.some((other) => feeds(group, other)));
  const rows = ends.map((last) => {
    const groups = [...status.groups.filter((group) => feeds(group, last)), last];
    return html("div", "chain",
      ...groups.flatMap((group) => [...entrance(group), stage(group, status)]), ...exit(last));
  });
  show("pipeline", ...(rows.length ? rows : [html("p", "faint", "This home has no groups.")]));
}

function drawLoads(status) {
  const loading = status.groups.filter((group) => group.loading && group.counters.load_bytes > 0);
  show("loads", ...loading.map(({name, counters}) => html("label", "", `${name} is loading`,
    fill(document.createElement("progress"),
      {max: counters.load_bytes, value: counters.load_bytes_done}, []),
    `${counters.load_tables_done} of ${counters.load_tables} tables`)));
}

// The least of 1, 2 or 5 times a power of ten that is not below the number.
function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number));
  return power * [1, 2, 5, 10].find((step) => step * power >= number);
}

function drawChart(id, history, column, least, format) {
  const series = Object.entries(history);
  const samples = series.flatMap(([, points]) => points);
  if (samples.length === 0) return show(id, html("p", "faint", "No samples yet."));
  const greatest = (place, from) => samples.reduce((most, point) => Math.max(most, point[place]), from);
  const end = greatest(0, 0);
  const span = Math.max(end - Math.min(...series.map(([, points]) => points[0][0])), 30);
  const peak = roundUp(greatest(column, least));
  const x = (time) => CHART.width - (end - time) / span * (CHART.width - CHART.left);
  const y = (value) => CHART.bottom - value / peak * (CHART.bottom - CHART.top);
  const colour = (place) => `series${place % SERIES_COLOURS}`;
  const grid = [0, peak / 2, peak].flatMap((value) => [
    svg("line", {x1: CHART.left, x2: CHART.width, y1: y(value), y2: y(value)}),
    svg("text", {x: CHART.left - 6, y: y(value) + 4, "text-anchor": "end"}, format(value))]);
  const lines = series.map(([, points], place) => svg("polyline",
    {class: colour(place), points: points.map((point) => [x(point[0]), y(point[column])]).join(" ")}));
  show(id,
    svg("svg", {viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img"}, ...grid, ...lines,
      svg("text", {x: CHART.left, y: CHART.height - 4}, `${duration(span)} ago`),
      svg("text", {x: CHART.width, y: CHART.height - 4, "text-anchor": "end"}, "now")),
    html("div", "legend", ...series.map(([name], place) => html("span", colour(place), `● ${name}`))));
}

const row = (style, cell, texts) => html("tr", style, ...texts.map((text) => html(cell, "", text)));
const table = (headings, rows) => html("table", "", row("", "th", headings), ...rows);

function drawTables(status) {
  const tables = status.groups.flatMap((group) => group.tables.map((each) => ({group, ...each})));
  const weight = (each) => each.inserts + each.updates + each.deletes;
  tables.sort((a, b) => b.loading - a.loading || weight(b) - weight(a));
  const rows = tables.slice(0, TABLE_LIMIT).map((each) => row(each.loading ? "warning" : "", "td", [
    each.source + (each.target === each.source ? "" : ` → ${each.target}`) + (each.loading ? " (loading)" : ""),
    each.group.name,
    ...[each.loaded_rows, each.inserts, each.updates, each.deletes, each.discards].map(count),
    bytes(each.bytes)]));
  const rest = tables.length - rows.length;
  show("tables",
    table(["Table", "Group", "Loaded", "Inserts", "Updates", "Deletes", "Discards", "Bytes"], rows),
    rest > 0 ? html("p", "faint", `and ${count(rest)} quieter ones`) : "");
}

function drawEvents(events) {
  show("events", table(["Time", "Level", "Process", "Message"], events.reverse().map((event) =>
    row(event.level === "INFO" ? "" : event.level.toLowerCase(), "td",
      [event.time, event.level, event.process, event.message]))));
}

function drawVerdict(status) {
  const failed = status.groups.some((group) => group.state === "ABENDED");
  const [tone, word] = failed ? ["error", "A group has abended"]
    : status.bottleneck ? ["warning", "Behind"] : ["good", "Caught up"];
  show("verdict", html("span", tone,
    `${word} · lag ${duration(status.lag_seconds)} · ${bytes(status.disk.free_bytes)} free`));
}

async function ask(name) {
  const reply = await fetch(`api/v1/${name}`);
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error);
  return body;
}

async function refresh() {
  try {
    const [status, history, events] = await Promise.all(["status", "history", "events"].map(ask));
    show("home", status.home);
    drawVerdict(status);
    drawPipeline(status);
    drawLoads(status);
    show("notes", ...status.notes.map((note) => html("li", note.level, `${note.subject}: ${note.text}`)));
    drawChart("lag", history, 1, 0.002, duration);
    drawChart("rate", history, 2, 10, count);
    drawTables(status);
    drawEvents(events);
  } catch (error) {
    show("verdict", html("span", "error", `Out of date: no answer from the Manager (${error.message})`));
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

refresh();
