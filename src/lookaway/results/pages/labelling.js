const ANSWER_CHOICES = [["Yes", true], ["No", false], ["Cannot tell", null]];
// Answers are ignored until a case's video has been displayed for this long. It exceeds the usual double-click interval
// of 500 ms, so input that was meant for the previous case cannot answer this one.
const MIN_DISPLAY_MS = 700;
const SEEK_STEP_SECONDS = 0.1;

const video = $("#video");
let annotator, cases = [], caseIndex, questionIndex = 0;
let hasMinDisplayElapsed = false, displayTimer;
let saveQueue = Promise.resolve(), pendingSaveCount = 0, rejectedQuestion;

// Sends a POST request if `body` is given, and a GET request otherwise. Throws if the response has an error status.
async function sendRequest(url, body) {
  const postOptions = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), keepalive: true };
  const response = await fetch(url, body && postOptions);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function showError(message) {
  Object.assign($("#error"), { textContent: message, hidden: !message });
}

const clampIndex = (index, maxIndex) => Math.max(0, Math.min(index, maxIndex));
const isUnanswered = (question) => question.answer === undefined;
const isPending = (labellingCase) => !labellingCase.locked && labellingCase.questions.some(isUnanswered);
const countLabelledCases = () => cases.filter(({ questions }) => !questions.some(isUnanswered)).length;
const formatCaseCount = (count) => `${count} ${count === 1 ? "case" : "cases"}`;
// If the video cannot be played, the only valid answer is "cannot tell", which is null.
const isAnswerAllowed = (answer) => hasMinDisplayElapsed && !cases[caseIndex].locked && !$("#work").hidden && (!video.error || answer === null);

function loadVideo() {
  clearTimeout(displayTimer);
  hasMinDisplayElapsed = false;
  $("#clock").textContent = "Loading…";
  video.src = cases[caseIndex].video_file;
}

function startDisplayTimer() {
  clearTimeout(displayTimer);
  displayTimer = setTimeout(() => {
    hasMinDisplayElapsed = true;
    renderQuestions();
  }, MIN_DISPLAY_MS);
}

function renderQuestions() {
  const createButton = (question, index, [text, answer]) => createElement("button", {
    "aria-pressed": String(question.answer === answer),
    disabled: !isAnswerAllowed(answer) && "",
    // The list may scroll between the two clicks of a double click, which would put another button under the pointer.
    onclick: (event) => event.detail > 1 || submitAnswer(answer, index),
  }, text);
  $("#questions").replaceChildren(...cases[caseIndex].questions.map((question, index) =>
    createElement("li", { "aria-current": index === questionIndex && "true" }, createElement("p", {}, question.question),
      ANSWER_CHOICES.map((choice) => createButton(question, index, choice)))));
  $("#questions [aria-current]").scrollIntoView({ block: "nearest" });
}

// Shows a case, and selects `requestedQuestionIndex` or else its first unanswered question.
function showCase(requestedCaseIndex, requestedQuestionIndex) {
  // Cases cannot be skipped, because the corrected rates require the labelled cases to be a random subset.
  const firstPendingIndex = cases.findIndex(isPending), previousCaseIndex = caseIndex;
  caseIndex = clampIndex(requestedCaseIndex, firstPendingIndex < 0 ? cases.length - 1 : firstPendingIndex);
  const { questions, prompt, case_id, locked } = cases[caseIndex], labelledCaseCount = countLabelledCases();
  questionIndex = clampIndex(requestedQuestionIndex ?? questions.findIndex(isUnanswered), questions.length - 1);
  $("#heading").textContent = `${annotator}: ${labelledCaseCount === cases.length ? "all done, " : ""}case ${caseIndex + 1} of ${cases.length}`;
  $("#finish").textContent = firstPendingIndex < 0 ? "Finish and see results" : "Finish";
  Object.assign($("#progress"), { max: cases.length, value: labelledCaseCount });
  Object.assign($("#prompt"), { textContent: prompt, hidden: !prompt });
  $("#case-id").textContent = case_id;
  $("#locked-note").hidden = !locked;
  if (caseIndex !== previousCaseIndex) loadVideo();
  renderQuestions();
}

function submitAnswer(answer, index = questionIndex) {
  if (!isAnswerAllowed(answer)) return;
  const answeredCaseIndex = caseIndex, { case_id, video_file, questions } = cases[caseIndex];
  const question = questions[index], previousAnswer = question.answer;
  const handleFailure = (error) => {
    rejectedQuestion = question; // The error stays visible until this question is saved.
    question.answer = previousAnswer;
    showError(`That answer was not saved: ${error instanceof TypeError ? "is lookaway view still running?" : error.message}`);
    // The selection moves back, so a keystroke that was meant for the following question must be ignored.
    hasMinDisplayElapsed = false;
    if (video.readyState >= video.HAVE_CURRENT_DATA || video.error) startDisplayTimer();
    showCase(answeredCaseIndex, index);
  };
  question.answer = answer;
  pendingSaveCount += 1;
  $("#saved").textContent = "Saving…";
  // Requests are sent one at a time, so that an answer cannot overwrite its later correction.
  saveQueue = saveQueue
    .then(() => sendRequest("api/labels", { annotator, case_id, video_file, ...question, answer }))
    .then(() => question === rejectedQuestion && showError(""), handleFailure)
    .then(() => {
      pendingSaveCount -= 1;
      if (!pendingSaveCount) $("#saved").textContent = $("#error").hidden ? "Saved" : "Not saved";
    });
  const nextCaseIndex = cases.findIndex(({ locked }, laterIndex) => laterIndex > caseIndex && !locked);
  if (index + 1 < questions.length || nextCaseIndex < 0) showCase(caseIndex, index + 1);
  else showCase(nextCaseIndex);
}

function seekBy(seconds) {
  video.pause();
  video.currentTime += seconds;
}

function setPaused(isPaused) {
  $("#progress-summary").textContent = `${annotator}, ${formatCaseCount(countLabelledCases())} of ${cases.length} labelled`;
  $("#labels").hidden = !isPaused;
  $("#work").hidden = $("#finish").hidden = isPaused;
  if (!isPaused) loadVideo();
  renderQuestions();
}

async function finishLabelling() {
  await saveQueue;
  const { in_progress } = await (await sendRequest("api/finish", {})).json();
  if (in_progress) setPaused(true);
  else location.assign("./#labels");
}

async function revealResults(name) {
  await sendRequest("api/reveal", { annotator: name });
  location.assign("./#labels");
}

function startLabelling(mayFinish) {
  $("#work").hidden = false;
  $("#finish").hidden = !mayFinish;
  showCase(cases.length);
  const createAnswerHandler = (answer) => (event) => event.repeat || submitAnswer(answer);
  bindKeys({
    y: createAnswerHandler(true),
    n: createAnswerHandler(false),
    u: createAnswerHandler(null),
    arrowup: () => showCase(caseIndex, questionIndex - 1),
    arrowdown: () => showCase(caseIndex, questionIndex + 1),
    arrowleft: () => showCase(caseIndex - 1),
    arrowright: () => showCase(caseIndex + 1),
    " ": () => (video.paused ? video.play() : video.pause()),
    ",": () => seekBy(-SEEK_STEP_SECONDS),
    ".": () => seekBy(SEEK_STEP_SECONDS),
  });
}

function showNameForm({ existing_annotators = [], may_finish, results_hidden }) {
  const nameInput = $("#start input");
  $("#annotator-names").append(...existing_annotators.map(({ name }) => createElement("option", { value: name })));
  $("#existing-annotators").append(...existing_annotators.map(({ name, labelled_case_count }) => createElement("button", {
    type: "button",
    onclick: () => location.assign(`label?${new URLSearchParams({ annotator: name })}`),
  }, `Continue as ${name} (${labelled_case_count} of ${cases.length})`)));
  $("#view-results").hidden = $("#results-hidden-note").hidden = !(may_finish && results_hidden);
  $("#view-results").onclick = () => {
    const enteredName = nameInput.value.normalize().trim().toLowerCase();
    const isInProgress = existing_annotators.some(({ name, in_progress }) => in_progress && name === enteredName);
    if (!nameInput.reportValidity() || (isInProgress && !confirm(`${enteredName} will not be able to label the remaining cases. View the results?`))) return;
    revealResults(nameInput.value).catch((error) => showError(error.message));
  };
  $("#start").hidden = false;
  nameInput.focus();
}

// Questions refer to tenths of a second, which the video controls do not display.
video.ontimeupdate = () => video.readyState && ($("#clock").textContent = `${video.currentTime.toFixed(1)} s`);
video.onloadeddata = startDisplayTimer;
video.onerror = () => {
  $("#clock").textContent = "This video is missing, or this browser cannot play it.";
  startDisplayTimer();
};
onbeforeunload = (event) => (pendingSaveCount ? event.preventDefault() : undefined);
$("#finish").onclick = () => finishLabelling().catch((error) => showError(error.message));
$("#resume").onclick = () => setPaused(false);
$("#reveal").onclick = () => revealResults(annotator).catch((error) => showError(error.message));

const fetchSession = async (query) => (await sendRequest(`api/cases${query}`)).json();
try {
  // If the server rejects the name in the URL, the form is shown again with the error.
  const session = await fetchSession(location.search).catch((error) => {
    showError(error.message);
    return fetchSession("");
  });
  ({ annotator, cases } = session);
  if (!cases.length) {
    $("#heading").textContent = "Nothing to label";
    showError("This run has no case with a video and a question. If an earlier version of lookaway wrote it, repeat the run: cached answers are not requested again.");
  } else if (annotator) {
    startLabelling(session.may_finish);
  } else {
    showNameForm(session);
  }
} catch (error) {
  showError(error.message);
}
