// The reviewer: one pause at a time, answered with the keyboard. review.html and JupyterLab both run it.
// Its whole state is a list of steps, {pause, label}. The label is null where a pause was passed over.

const LAYOUT = `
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
  </div>
  <p class="done" hidden><b>Every pause has an answer.</b></p>
  <p class="keys">
    <button data-action="hold"><kbd>H</kbd> Hold: more to say</button>
    <button data-action="end"><kbd>E</kbd> End: finished</button>
    <button data-action="unsure"><kbd>U</kbd> Unsure</button>
  </p>
  <p class="keys minor">
    <button data-action="play"><kbd>Space</kbd> Play</button>
    <button data-action="context"><kbd>C</kbd> More context</button>
    <button data-action="next"><kbd>N</kbd> Next</button>
    <button data-action="undo"><kbd>Z</kbd> Undo</button>
  </p>
  <p class="status" role="status"></p>
  <audio></audio>`;

const KEYS = {
  " ": "play", c: "context", h: "hold", e: "end", u: "unsure",
  n: "next", arrowright: "next", z: "undo", arrowleft: "undo",
};

// A waveform around the height `middle`, as the points of a polygon.
function outline(peaks, middle) {
  const edge = (sign) => peaks.map((peak, i) => [(1000 * (i + 0.5)) / peaks.length, middle + sign * (1 + 0.9 * peak)]);
  return [...edge(-1), ...edge(1).reverse()].join(" ");
}

// Show `clips` in `root`. `store` has load() and save(steps). Key presses are taken from `keyboard`.
export function reviewer(root, clips, store, keyboard = root) {
  root.classList.add("turnlab-reviewer", "tex2jax_ignore", "mathjax_ignore");
  root.tabIndex = 0;
  root.innerHTML = LAYOUT;
  const part = (selector) => root.querySelector(selector);
  const audio = part("audio");
  let clip;

  const along = (seconds) => `${Math.min((100 * seconds) / clip.seconds, 100)}%`;
  const tell = (text) => (part(".status").textContent = text);

  // The clip shown is the next one without an answer, so those passed over come round again.
  function show() {
    const steps = store.load();
    const answered = new Set(steps.filter((step) => step.label).map((step) => step.pause));
    const start = clips.findIndex(({ id }) => id === steps.at(-1)?.pause) + 1;
    const before = clip;
    clip = [...clips.slice(start), ...clips.slice(0, start)].find(({ id }) => !answered.has(id));

    part(".place").textContent = clip ? `Pause ${clips.indexOf(clip) + 1} of ${clips.length}` : "Done";
    part(".count").textContent = `${answered.size} answered`;
    part("progress").value = answered.size / clips.length;
    part(".clip").hidden = !clip;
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
    part(".words").style.visibility = clip.before || clip.after ? "" : "hidden";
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

  function goTo(steps) {
    store.save(steps);
    show();
    play();
  }

  const answer = (label) => clip && goTo([...store.load(), { pause: clip.id, label }]);
  const actions = {
    play: () => (audio.paused ? play() : audio.pause()),
    context: () => play(0),
    hold: () => answer("hold"),
    end: () => answer("end"),
    unsure: () => answer("ambiguous"),
    next: () => answer(null),
    undo: () => goTo(store.load().slice(0, -1)),
  };

  keyboard.addEventListener("keydown", (event) => {
    const action = KEYS[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) actions[action]();
  });
  root.addEventListener("click", (event) => {
    const button = event.target.closest("[data-action]");
    const stage = event.target.closest(".stage")?.getBoundingClientRect();
    if (button) actions[button.dataset.action]();
    if (stage) play((clip.seconds * (event.clientX - stage.left)) / stage.width);
    root.focus({ preventScroll: true });
  });
  audio.addEventListener("playing", followAudio);
  show();
  return { show, tell, stop: () => audio.pause() };
}

// In JupyterLab the steps live in the kernel, which writes them to a file. This is anywidget's entry point.
export default {
  render({ model, el }) {
    el.dataset.lmSuppressShortcuts = "true"; // Or Z would also undo a change to the notebook.
    const view = reviewer(el, model.get("clips"), {
      load: () => model.get("steps"),
      save(steps) {
        model.set("steps", steps);
        model.set("status", "Not saved yet: waiting for the kernel.");
        model.save_changes();
      },
    });
    model.on("change:steps", view.show);
    model.on("change:status", () => view.tell(model.get("status")));
    view.tell(model.get("status"));
    return view.stop;
  },
};
