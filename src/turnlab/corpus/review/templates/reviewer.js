// The reviewer: one pause at a time, answered with the keyboard. review.html and JupyterLab both run it.
// What it stores is a list of steps, {pause, label}. The label is null where a pause was passed over,
// and of several labels for one pause the last counts.

const LAYOUT = `
  <p class="halted" role="alert" hidden></p>
  <p class="heading"><b class="place"></b><span class="count"></span></p>
  <progress></progress>
  <div class="clip">
    <div class="stage" title="Click to play from here">
      <svg viewBox="0 0 1000 400" preserveAspectRatio="none" aria-hidden="true">
        <polygon class="caller"/><polygon class="agent"/>
      </svg>
      <span class="row caller">caller</span><span class="row agent">agent</span>
      <div class="mark"></div><div class="playhead"></div>
    </div>
    <p class="words"><span class="before"></span> <b>[pause]</b> <span class="after"></span></p>
    <p><b>At the orange line, had the caller finished?</b> Judge the caller, whatever the agent did.</p>
    <p class="done" hidden><b>Every pause has an answer.</b></p>
  </div>
  <p class="keys">
    <button data-action="hold"><kbd>H</kbd> Hold: more to say</button>
    <button data-action="end"><kbd>E</kbd> End: finished</button>
    <button data-action="unsure"><kbd>U</kbd> Unsure</button>
  </p>
  <p class="keys minor">
    <button data-action="play"><kbd>Space</kbd> Play</button>
    <button data-action="context"><kbd>C</kbd> More context</button>
    <button data-action="back" aria-label="Back"><kbd>←</kbd></button>
    <button data-action="forward" aria-label="Forward"><kbd>→</kbd></button>
    <button data-action="next"><kbd>N</kbd> Skip</button>
    <button data-action="undo"><kbd>Z</kbd> Undo</button>
  </p>
  <p class="status" role="status"></p>
  <audio></audio>`;

const KEYS = {
  " ": "play", c: "context", h: "hold", e: "end", u: "unsure",
  n: "next", z: "undo", arrowleft: "back", arrowright: "forward",
};
const BUTTON_OF = { hold: "hold", end: "end", ambiguous: "unsure" };

// A waveform around the height `middle`, as the points of a polygon.
function outline(peaks, middle) {
  const edge = (sign) => peaks.map((peak, i) => [(1000 * (i + 0.5)) / peaks.length, middle + sign * (1 + 0.9 * peak)]);
  return [...edge(-1), ...edge(1).reverse()].join(" ");
}

// Show `clips` in `root`. `store` has load() and save(steps). Key presses are taken from `keyboard`.
function reviewer(root, clips, store, keyboard = root) {
  root.classList.add("turnlab-reviewer", "tex2jax_ignore", "mathjax_ignore");
  root.tabIndex = 0;
  root.innerHTML = LAYOUT;
  const part = (selector) => root.querySelector(selector);
  const audio = part("audio");
  let clip;
  let visiting; // The clip that an arrow or an undo led to, until the next step.
  let halted = false;

  const along = (seconds) => `${Math.min((100 * seconds) / clip.seconds, 100)}%`;
  const tell = (text) => (part(".status").textContent = text);

  // Unless one is being visited, the clip shown is the next without an answer. Those passed over come round again.
  function show() {
    const steps = store.load();
    const answered = new Map(steps.filter((step) => step.label).map((step) => [step.pause, step.label]));
    const start = clips.findIndex(({ id }) => id === steps.at(-1)?.pause) + 1;
    const before = clip;
    clip = visiting ?? [...clips.slice(start), ...clips.slice(0, start)].find(({ id }) => !answered.has(id));

    for (const [label, action] of Object.entries(BUTTON_OF)) {
      part(`[data-action=${action}]`).setAttribute("aria-pressed", answered.get(clip?.id) === label);
    }
    part(".place").textContent = clip ? `Pause ${clips.indexOf(clip) + 1} of ${clips.length}` : "Done";
    part(".count").textContent = `${answered.size} answered`;
    part("progress").value = answered.size / clips.length;
    part(".clip").style.visibility = clip ? "" : "hidden";
    part(".done").hidden = Boolean(clip);
    if (!clip) audio.pause();
    if (!clip || clip === before) return;
    audio.src = clip.audio;
    part("polygon.caller").setAttribute("points", outline(clip.peaks.caller, 100));
    part("polygon.agent").setAttribute("points", outline(clip.peaks.agent, 300));
    part(".mark").style.left = along(clip.pause_at);
    part(".playhead").style.left = along(clip.play_from);
    part(".before").textContent = clip.before;
    part(".after").textContent = clip.after;
    const words = part(".words");
    words.style.visibility = clip.before || clip.after ? "" : "hidden";
    words.scrollTop = part(".words b").offsetTop - words.clientHeight / 3; // The pause is on the middle line.
  }

  function play(from = clip?.play_from) {
    if (!clip) return;
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    audio.currentTime = from;
    audio.play().catch((error) => {
      // A quick answer replaces the clip before it starts, and that is no fault.
      if (error.name !== "AbortError") tell(`This clip cannot be played: ${error.message}`);
    });
  }

  function followAudio() {
    if (!clip || audio.paused) return;
    part(".playhead").style.left = along(audio.currentTime);
    requestAnimationFrame(followAudio);
  }

  function visit(other) {
    visiting = other;
    show();
    play();
  }

  function move(by) {
    const place = (clip ? clips.indexOf(clip) : clips.length) + by;
    if (place >= 0) visit(clips[place]); // Past the last is the next without an answer.
  }

  function answer(label) {
    if (!clip) return;
    store.save([...store.load(), { pause: clip.id, label }]);
    visit(undefined);
  }

  function undo() {
    const steps = store.load();
    if (!steps.length) return;
    store.save(steps.slice(0, -1));
    visit(clips.find(({ id }) => id === steps.at(-1).pause));
  }

  // With a reason, take no more answers. With none, go on.
  function halt(reason) {
    halted = Boolean(reason);
    part(".halted").textContent = reason;
    part(".halted").hidden = !halted;
    part(".status").hidden = halted;
    for (const button of root.querySelectorAll("button")) button.disabled = halted;
    if (halted) audio.pause();
    show();
  }

  const actions = {
    play: () => (audio.paused ? play() : audio.pause()),
    context: () => play(0),
    hold: () => answer("hold"),
    end: () => answer("end"),
    unsure: () => answer("ambiguous"),
    next: () => answer(null),
    undo,
    back: () => move(-1),
    forward: () => move(1),
  };

  keyboard.addEventListener("keydown", (event) => {
    const action = KEYS[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === " " && event.target.closest("button")) return; // Space presses a button that has the focus.
    event.preventDefault();
    event.stopPropagation();
    root.focus({ preventScroll: true });
    if (!event.repeat && !halted) actions[action]();
  });
  root.addEventListener("click", (event) => {
    const action = event.target.closest("[data-action]")?.dataset.action;
    const stage = event.target.closest(".stage")?.getBoundingClientRect();
    // The second click of a double click would answer the next pause unheard.
    if (action && (event.detail < 2 || action === "back" || action === "forward")) actions[action]();
    if (stage) play((clip.seconds * (event.clientX - stage.left)) / stage.width);
    root.focus({ preventScroll: true });
  });
  audio.addEventListener("playing", followAudio);
  show();
  return { show, tell, halt, restart: () => visit(undefined), stop: () => audio.pause() };
}
