// After kernel.js. It switches off the widgets beside it while the kernel cannot update them.

export default {
  render({ model, el }) {
    el.setAttribute("role", "alert");
    function halt(reason) {
      el.textContent = reason ? `The sliders are stopped, and the numbers may not be theirs: ${reason}` : "";
      el.style.cssText = reason ? "padding:.6em 1em;border-left:4px solid #de8f05;background:#de8f0514" : "";
      for (const other of el.parentElement?.children ?? []) {
        if (other === el) continue;
        other.inert = Boolean(reason);
        other.style.opacity = reason ? 0.4 : "";
      }
    }
    const send = kernelLink(model, { stalled: halt, settled: () => halt(null) });

    const listening = new AbortController();
    const check = ({ target }) => el.parentElement?.contains(target) && send({});
    for (const kind of ["pointerdown", "keydown"]) {
      document.addEventListener(kind, check, { capture: true, signal: listening.signal });
    }
    return () => listening.abort();
  },
};
