// Draws the figures of report/charts/figures.py in the page's present colours.

function colour(text) {
  const [role, opacity = 1] = text.split(" ");
  const hex = getComputedStyle(document.documentElement).getPropertyValue(`--${role}`).trim();
  const [r, g, b] = hex.match(/\w\w/g).map((pair) => parseInt(pair, 16));
  return `rgba(${r},${g},${b},${opacity})`;
}

// A copy of a figure's settings, with each role in the palette turned into its colour.
function coloured(value, key = "") {
  if (key === "colorscale") return value.map(([at, role]) => [at, colour(role)]);
  if (typeof value === "string") return key.endsWith("color") ? colour(value) : value;
  if (Array.isArray(value)) return key === "color" ? value.map((v) => coloured(v, key)) : value;
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, coloured(v, k)]));
}

function axis(chart, name, own = chart.layout[`${name}axis`] ?? {}) {
  const small = (trace) => trace[name].every((value) => Math.abs(value) <= 5);
  if (own.whole && chart.traces.every(small)) own = { dtick: 1, ...own };
  const lines = { gridcolor: "line", zeroline: false, zerolinecolor: "muted" };
  const ticks = { automargin: true, exponentformat: "e", minexponent: 5, separatethousands: true };
  return { ...lines, ...ticks, ...own, title: { ...own.title, standoff: 6, font: { size: 12 } } };
}

function layoutOf(chart) {
  return coloured({
    ...chart.layout,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    paper_bgcolor: "card",
    plot_bgcolor: "card",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "muted" },
    hoverlabel: { bgcolor: "card", bordercolor: "faint", font: { color: "text" }, align: "left" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    modebar: { bgcolor: "card 0", color: "faint", activecolor: "accent" },
    xaxis: { showgrid: false, ...axis(chart, "x") },
    yaxis: axis(chart, "y"),
    // On a touch screen, dragging over a chart must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: "kept",
  });
}

// plotly reads tags in its strings.
function asText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function tooltip({ number, score, status, summary }) {
  const brief = summary.length > 48 ? `${summary.slice(0, 47)}…` : summary;
  return `<b>s${number}</b> ${score || status}<br>${asText(brief)}`;
}

async function plot(node, chart, steps, open) {
  const traces = chart.traces.map((trace) => {
    const tips = trace.customdata?.map((number) => tooltip(steps.get(number)));
    return { ...coloured(trace), ...(tips && { hovertext: tips, hoverinfo: "text" }) };
  });
  const roomy = chart.height > 300 && traces.some((trace) => trace.customdata);
  await Plotly.react(node, traces, layoutOf(chart), {
    responsive: true,
    displaylogo: false,
    displayModeBar: roomy && innerWidth > 700 ? "hover" : false,
    modeBarButtons: [["zoom2d", "pan2d", "autoScale2d"]],
  });
  node.removeAllListeners("plotly_click");
  node.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (steps.has(customdata)) open(customdata);
  });
}

// Points at a submission in a chart that shows it.
function pointAt(node, number) {
  const trace = node?.data?.find((each) => each.customdata?.includes(number));
  if (!trace) return;
  const at = trace.customdata.indexOf(number);
  const note = { x: trace.x[at], y: trace.y[at], text: `s${number}`, ax: 0, ay: -26, standoff: 4 };
  const style = { arrowcolor: "text", arrowwidth: 1, bgcolor: "text", font: { color: "card" } };
  Plotly.relayout(node, { annotations: [coloured({ ...note, ...style })] });
}
