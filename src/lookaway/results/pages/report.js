const formatNumber = (value) => (Number.isInteger(value) ? String(value) : value.toFixed(Math.abs(value) < 10 ? 3 : 1));
const cases = queryAll("#list li").map((row) => {
  const result = { id: row.dataset.id, flags: [], parts: {}, ...JSON.parse(row.dataset.case) };
  const facets = { group: result.group, ...result.facets };
  const flagTexts = result.flags.flatMap((flag) => [flag.code, flag.message]);
  const searchText = [result.id, result.prompt, result.cluster, ...Object.values(facets), ...flagTexts].join("\n").toLowerCase();
  return { ...result, row, facets, searchText };
});
let currentCase;

// Returns the <video> for `file` (none if `file` is absent), with functions to seek it and to observe its time.
function createPlayer(file) {
  const video = file && createElement("video", { src: file, controls: "", loop: "", playsinline: "", preload: "auto" });
  const timeListeners = [];
  if (video) {
    const notifyListeners = () => timeListeners.forEach((listener) => listener(video.currentTime));
    const notifyWhilePlaying = () => {
      notifyListeners();
      if (!video.paused) requestAnimationFrame(notifyWhilePlaying);
    };
    Object.assign(video, { muted: true, onplay: notifyWhilePlaying, onseeking: notifyListeners });
    // Boxes are positioned in fractions of the frame, so the element must have the frame's aspect ratio.
    video.onloadedmetadata = () => video.parentNode?.style.setProperty("--aspect", video.videoWidth / video.videoHeight);
    video.onerror = () => video.parentNode?.replaceWith(createElement("p", { class: "note" }, `${file} is missing, or this browser cannot play it.`));
  }
  return {
    video,
    addTimeListener(listener) {
      timeListeners.push(listener);
      listener(video ? video.currentTime : 0);
    },
    seek(time) {
      if (!video) return;
      video.pause();
      video.currentTime = Math.max(0, time) + 0.005; // Stored times are rounded, and must not select the previous frame.
      video.scrollIntoView({ block: "nearest", behavior: "smooth" });
    },
  };
}

function showCase(selectedCase) {
  if (selectedCase === currentCase) return;
  currentCase?.row.removeAttribute("aria-current");
  currentCase = selectedCase;
  if (!selectedCase) return $("#case").replaceChildren(createElement("p", { class: "note" }, "No case matches."));
  const { row, id, score, corrected_score: correctedScore, model_failure: modelFailure, facets, flags, prompt, parts } = selectedCase;
  const list = $("#list");
  row.setAttribute("aria-current", "true");
  list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
  const player = createPlayer(selectedCase.video_file), exhibits = createElement("div", { class: "exhibits" });
  $("#case").replaceChildren(createElement("div", {},
    createElement("h2", {}, id, createElement("small", {}, Object.values(facets).join(" · ")), createElement("span", { class: "filters" },
      createElement("span", { class: "chip" }, score == null ? (modelFailure ? "model failure" : "not scored") : `score ${formatNumber(score)}`),
      correctedScore != null && correctedScore !== score && createElement("span", { class: "chip warn" }, `corrected ${formatNumber(correctedScore)}`))),
    modelFailure && createElement("p", { class: "flag bad" }, `The model failed this case: ${modelFailure}`),
    flags.map((flag) => createElement("p", { class: "flag" }, createElement("span", { class: `chip ${flag.voids ? "bad" : "warn"}` }, flag.code), " ", flag.message)),
    createElement("div", { class: "case-overview" },
      player.video && createElement("div", {}, createElement("div", { class: "screen" }, player.video)),
      createElement("div", { class: "case-details" }, prompt && createElement("p", { class: "prompt" }, prompt),
        createElement("dl", {}, Object.entries(parts).map(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value == null ? "" : formatNumber(value))])))),
    exhibits));
  $("#case").scrollTop = 0;
  if (!selectedCase.exhibits_file) return;
  const script = document.head.appendChild(createElement("script", { src: selectedCase.exhibits_file }));
  script.onload = script.onerror = () => {
    script.remove();
    if (script.received) populateElement(exhibits, {}, renderExhibits(script.received.exhibits, player));
    else exhibits.append(createElement("p", { class: "note wide" }, "The frames and reasons could not be loaded. They are in report/, which must be in the same directory as this page."));
  };
}

const getVisibleCases = () => cases.filter((result) => !result.row.hidden);

function applyFilters() {
  const searchTerms = $("#search").value.toLowerCase().split(/\s+/), flagCode = $("#flag")?.value;
  const activeFacets = queryAll("select[data-facet]").filter((select) => select.value);
  for (const result of cases) {
    result.row.hidden = !(
      searchTerms.every((term) => result.searchText.includes(term)) &&
      activeFacets.every((select) => result.facets[select.dataset.facet] === select.value) &&
      (!flagCode || result.flags.some(({ code }) => flagCode === "*" || flagCode === code))
    );
  }
  const visibleCases = getVisibleCases();
  const prefix = visibleCases.length < cases.length ? `${visibleCases.length.toLocaleString("en")} of ` : "";
  $("#count").textContent = prefix + cases.length.toLocaleString("en");
  if (!visibleCases.includes(currentCase)) showCase(visibleCases[0]);
}

function navigateToCase(selectedCase) {
  if (!selectedCase) return;
  history.replaceState(null, "", "#" + new URLSearchParams({ case: selectedCase.id }));
  showCase(selectedCase);
  $("#cases").scrollIntoView({ block: "nearest" });
}

function moveSelection(offset) {
  const visibleCases = getVisibleCases();
  navigateToCase(visibleCases[visibleCases.indexOf(currentCase) + offset]);
}

$("#breakdown")?.addEventListener("change", (event) => {
  for (const table of queryAll("[data-metric]")) table.hidden = table.dataset.metric !== event.target.value;
});

if (cases.length) {
  const controls = queryAll("#cases h2 input, #cases h2 select");
  for (const control of controls) control.oninput = applyFilters;
  for (const link of queryAll("a[data-facet], a[data-flag]")) {
    link.onclick = () => {
      const { facet, value, flag } = link.dataset;
      for (const control of controls) control.value = (control.id === "flag" ? flag : facet && control.dataset.facet === facet && value) || "";
      applyFilters();
    };
  }
  for (const result of cases) {
    result.row.onclick = (event) => {
      event.preventDefault();
      navigateToCase(result);
    };
  }
  onhashchange = () => navigateToCase(cases.find((result) => result.id === new URLSearchParams(location.hash.slice(1)).get("case")));
  bindKeys({ j: () => moveSelection(1), k: () => moveSelection(-1), "/": () => $("#search").focus() });
  onhashchange();
  applyFilters();
}
