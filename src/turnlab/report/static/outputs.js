// Playheads, one clip at a time, and the buttons of code blocks.
// It listens on the document, so it also serves outputs that appear later, as in JupyterLab.
(() => {
  if (window.turnlabListens) return;
  window.turnlabListens = true;

  // A track spans the timeline's axis, from data-start to data-end on the call's clock.
  const span = (track) => [Number(track.dataset.start), Number(track.dataset.end)];

  function movePlayhead(audio) {
    const track = audio.closest(".turnlab-clip")?.querySelector(".turnlab-track");
    if (!track) return;
    const [start, end] = span(track);
    const time = Math.min(start + audio.currentTime, end);
    const playhead = track.firstElementChild;
    playhead.style.display = "block";
    playhead.style.left = `${(100 * (time - start)) / (end - start)}%`;
    playhead.firstElementChild.textContent = `${time.toFixed(1)} s`;
  }

  function follow(audio) {
    movePlayhead(audio);
    if (!audio.paused) requestAnimationFrame(() => follow(audio));
  }

  function seek(track, x) {
    const audio = track.closest(".turnlab-clip").querySelector("audio");
    const box = track.getBoundingClientRect();
    const [start, end] = span(track);
    audio.currentTime = ((end - start) * (x - box.left)) / box.width;
    audio.play().catch(() => {}); // It is refused only if another clip was started meanwhile.
  }

  async function copy(code, button) {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: now copy it";
    }
    setTimeout(() => (button.textContent = "Copy"), 3000);
  }

  function download(code, name) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([code.textContent], { type: "application/octet-stream" }));
    link.download = name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  }

  // Media events do not bubble, so they are caught on their way down.
  document.addEventListener("play", ({ target }) => {
    if (!target.matches(".turnlab-audio")) return;
    for (const other of document.querySelectorAll(".turnlab-audio")) {
      if (other !== target) other.pause();
    }
    follow(target);
  }, true);
  document.addEventListener("seeked", ({ target }) => movePlayhead(target), true);

  document.addEventListener("click", (event) => {
    const track = event.target.closest(".turnlab-track");
    const button = event.target.closest(".turnlab-code button");
    if (track) seek(track, event.clientX);
    if (!button) return;
    const code = button.closest(".turnlab-code").querySelector("pre");
    if (button.dataset.file) download(code, button.dataset.file);
    else copy(code, button);
  });
})();
