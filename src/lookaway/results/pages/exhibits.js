// A renderer for each kind of exhibit. `player` is the result of `createPlayer` in report.js.
const createSvgElement = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const getStatusClass = (passed) => (passed == null ? "" : passed ? "good" : "bad");
const getSeriesColour = (index) => `var(--series-${index % 6})`;
const computeExtent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
const padRange = ([low, high], fraction) =>
  low < high ? [low - (high - low) * fraction, high + (high - low) * fraction] : [low - 1, high + 1];
const isFinitePoint = (point) => point?.every(Number.isFinite);

function computeTicks([low, high], maxCount) {
  const minStep = (high - low) / maxCount, magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((size) => size >= minStep);
  const firstIndex = Math.ceil(low / step), length = Math.floor(high / step) - firstIndex + 1;
  return Array.from({ length }, (_, index) => Number(((firstIndex + index) * step).toPrecision(10)));
}

function renderImageGrid(images, player) {
  const columnCount = Math.max(4, Math.ceil(images.length / Math.ceil(images.length / 8)));
  return createElement("div", { class: "strip", style: `--columns:${columnCount}` }, images.map((image) => {
    const src = "data:image/jpeg;base64," + image.jpeg.replaceAll("-", "+").replaceAll("_", "/");
    const onclick = (event) =>
      image.time != null && player.video ? player.seek(image.time) : event.currentTarget.classList.toggle("large");
    // An image that shows two frames side by side needs a column of twice the width.
    const onload = ({ target }) => target.naturalWidth > 2.2 * target.naturalHeight && target.closest(".strip").style.setProperty("--columns", 4);
    return createElement("figure", { onclick }, createElement("img", { src, alt: image.caption, onload }), createElement("figcaption", {}, image.caption));
  }));
}

function renderImages({ title, pictures: images }, player) {
  return createElement("section", { class: "wide" }, createElement("h3", {}, title), renderImageGrid(images, player));
}

function renderJudgement({ title, question, frames, verdict, passed, votes }, player) {
  return createElement("section", { class: `judgement wide ${getStatusClass(passed)}` },
    createElement("h3", {}, title, createElement("span", { class: `chip ${getStatusClass(passed)}` }, verdict)),
    frames.length > 0 && renderImageGrid(frames, player),
    createElement("table", {}, votes.map((vote) => createElement("tr", {},
      createElement("td", { class: "faint voter" }, vote.judge),
      createElement("td", { class: vote.answer.length > 24 ? "answer prose" : "answer" }, vote.answer),
      createElement("td", { class: "prose" }, vote.reason)))),
    question && createElement("details", { class: "note" }, createElement("summary", {}, "Question"), createElement("p", { class: "prose" }, question)));
}

// Returns the SVG elements of one line of a chart. Isolated points and short series also get markers.
function renderLine(line, colour, scaleX, scaleY, marksEnd) {
  const { points } = line, finitePoints = points.filter(isFinitePoint);
  const renderMarker = (point, radius) =>
    createSvgElement("circle", { cx: scaleX(point[0]), cy: scaleY(point[1]), r: radius, fill: colour },
      createSvgElement("title", {}, point.map((value) => Number(value.toPrecision(3))).join(", ")));
  const pathData = points.map((point, index) =>
    isFinitePoint(point) ? `${isFinitePoint(points[index - 1]) ? "L" : "M"}${scaleX(point[0])} ${scaleY(point[1])}` : "").join("");
  const isShortSeries = !line.expected && points.length < 20;
  const markedPoints = points.filter((point, index) =>
    isFinitePoint(point) && (isShortSeries || !(isFinitePoint(points[index - 1]) || isFinitePoint(points[index + 1]))));
  return [
    createSvgElement("path", { class: `line ${line.expected ? "expected" : ""}`, d: pathData, stroke: colour }),
    ...markedPoints.map((point) => renderMarker(point, 2.5)),
    marksEnd && finitePoints.length > 0 && renderMarker(finitePoints.at(-1), 4),
  ];
}

function renderChart({ title, x_label: xLabel, y_label: yLabel, lines, shaded: bands, to_scale: hasEqualScales }, player, isWide) {
  const [width, height] = isWide ? [820, 200] : [400, 240], [left, right, top, bottom] = [46, width - 8, 16, height - 36];
  const points = lines.flatMap((line) => line.points.filter(isFinitePoint));
  if (!points.length) return null;
  let xRange = padRange(computeExtent([...points.map((point) => point[0]), ...bands.flatMap((band) => [band.start, band.end])]), 0.03);
  let yRange = padRange(computeExtent(points.map((point) => point[1])), 0.08);
  if (hasEqualScales) {
    const unitsPerPixel = Math.max((xRange[1] - xRange[0]) / (right - left), (yRange[1] - yRange[0]) / (bottom - top));
    const expandRange = ([low, high], pixels) => [(low + high - unitsPerPixel * pixels) / 2, (low + high + unitsPerPixel * pixels) / 2];
    [xRange, yRange] = [expandRange(xRange, right - left), expandRange(yRange, bottom - top)];
  }
  const scaleX = (value) => left + ((value - xRange[0]) / (xRange[1] - xRange[0])) * (right - left);
  const scaleY = (value) => bottom - ((value - yRange[0]) / (yRange[1] - yRange[0])) * (bottom - top);
  const observedLines = lines.filter((line) => !line.expected), expectedLines = lines.filter((line) => line.expected);
  const getLineColour = (line) => {
    if (!line.expected) return getSeriesColour(observedLines.indexOf(line));
    return expectedLines.length > 1 ? getSeriesColour(expectedLines.indexOf(line)) : "var(--faint)";
  };
  const chart = createSvgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    bands.map((band) => [
      createSvgElement("rect", {
        class: `shade ${getStatusClass(band.passed)}`,
        x: scaleX(band.start), width: Math.max(1, scaleX(band.end) - scaleX(band.start)), y: top, height: bottom - top,
      }),
      createSvgElement("text", { x: (scaleX(band.start) + scaleX(band.end)) / 2, y: top - 4, "text-anchor": "middle" }, band.label)]),
    computeTicks(xRange, 7).map((tick) => [
      createSvgElement("path", { class: "grid", d: `M${scaleX(tick)} ${top}V${bottom}` }),
      createSvgElement("text", { x: scaleX(tick), y: bottom + 14, "text-anchor": "middle" }, String(tick))]),
    computeTicks(yRange, 5).map((tick) => [
      createSvgElement("path", { class: "grid", d: `M${left} ${scaleY(tick)}H${right}` }),
      createSvgElement("text", { x: left - 5, y: scaleY(tick) + 3, "text-anchor": "end" }, String(tick))]),
    createSvgElement("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, xLabel),
    createSvgElement("text", { transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, yLabel),
    [...expectedLines, ...observedLines].map((line) => renderLine(line, getLineColour(line), scaleX, scaleY, hasEqualScales)));
  const hasTimeAxis = /\(s\)$|seconds$/.test(xLabel);
  if (player.video && hasTimeAxis) {
    const cursor = chart.appendChild(createSvgElement("path", { class: "cursor" }));
    player.addTimeListener((time) => cursor.setAttribute("d", time < xRange[0] || time > xRange[1] ? "" : `M${scaleX(time)} ${top}V${bottom}`));
    chart.onclick = (event) => {
      const position = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
      player.seek(xRange[0] + ((position.x - left) / (right - left)) * (xRange[1] - xRange[0]));
    };
  }
  return createElement("section", { class: isWide ? "chart wide" : "chart" }, createElement("h3", {}, title), chart, createElement("p", { class: "legend" },
    lines.map((line) => createElement("span", {}, createElement("i", { class: `key ${line.expected ? "expected" : ""}`, style: `color:${getLineColour(line)}` }), line.name))));
}

function renderEvents({ title, bands }, player) {
  const duration = computeExtent(bands.map((band) => band.end))[1] || 1, formatPosition = (time) => `${(100 * time) / duration}%`;
  const laneEndTimes = [], lanes = [];
  for (const band of bands.toSorted((first, second) => first.start - second.start)) {
    let laneIndex = laneEndTimes.findIndex((endTime) => endTime <= band.start + 1e-6);
    if (laneIndex < 0) laneIndex = lanes.push(createElement("div", { class: "lane" })) - 1;
    laneEndTimes[laneIndex] = Math.max(band.end, band.start + duration / 100);
    const icon = { good: "✓ ", bad: "✗ ", "": "" }[getStatusClass(band.passed)];
    lanes[laneIndex].append(createElement("button", {
      class: getStatusClass(band.passed), title: band.label, onclick: () => player.seek(band.start),
      style: `left:${formatPosition(band.start)};width:${formatPosition(band.end - band.start)}`,
    }, icon + band.label));
  }
  const cursor = createElement("i", { class: "playhead", hidden: !player.video });
  player.addTimeListener((time) => (cursor.style.left = formatPosition(Math.min(time, duration))));
  return createElement("section", { class: "wide" }, createElement("h3", {}, title), createElement("div", { class: "lanes" }, lanes, cursor),
    createElement("div", { class: "ticks" }, computeTicks([0, duration], 10).map((tick) => createElement("span", { style: `left:${formatPosition(tick)}` }, `${tick} s`))));
}

// Draws boxes on the video itself, so it returns no element.
function renderOverlay({ title, times, outlines }, player) {
  if (!player.video || !times.length) return null;
  const layer = player.video.parentNode.appendChild(createElement("div", { class: "boxes" }));
  const boxElements = outlines.map(({ label, expected }) => layer.appendChild(createElement("div", { class: expected ? "expected" : "" }, createElement("span", {}, label))));
  const sampleInterval = times.length > 1 ? (times.at(-1) - times[0]) / (times.length - 1) : Infinity;
  player.addTimeListener((time) => {
    const distances = times.map((sampleTime) => Math.abs(sampleTime - time)), nearestIndex = distances.indexOf(computeExtent(distances)[0]);
    outlines.forEach((outline, index) => {
      const box = distances[nearestIndex] <= sampleInterval && outline.boxes[nearestIndex];
      boxElements[index].hidden = !box;
      if (box) boxElements[index].style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((fraction) => `${100 * fraction}%`).join(" ");
    });
  });
  const renderLegendEntry = (isExpected, name) => outlines.some((outline) => outline.expected === isExpected) &&
    createElement("span", {}, createElement("i", { class: `key box ${isExpected ? "expected" : ""}` }), name);
  player.video.parentNode.after(createElement("label", { class: "legend" },
    createElement("span", {}, createElement("input", { type: "checkbox", checked: "", onchange: (event) => (layer.hidden = !event.target.checked) }), title),
    renderLegendEntry(true, "ground truth"), renderLegendEntry(false, "tracked")));
  return null;
}

const RENDERERS = { judgement: renderJudgement, chart: renderChart, events: renderEvents, overlay: renderOverlay, pictures: renderImages };

// Consecutive charts are laid out two to a row, and an unpaired chart takes the full width.
function renderExhibits(exhibits, player) {
  const blockExhibits = exhibits.filter(({ kind }) => kind !== "overlay");
  let consecutiveChartCount = 0;
  return exhibits.map((exhibit) => {
    if (exhibit.kind !== "overlay") consecutiveChartCount = exhibit.kind === "chart" ? consecutiveChartCount + 1 : 0;
    const isWide = consecutiveChartCount % 2 === 1 && blockExhibits[blockExhibits.indexOf(exhibit) + 1]?.kind !== "chart";
    return RENDERERS[exhibit.kind]?.(exhibit, player, isWide);
  });
}

