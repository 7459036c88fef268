// A widget stays on the page when its kernel is gone. This tells it so.

const PATIENCE_MS = 2000;
const GONE = ["restarting", "autorestarting", "terminating", "dead"];
const RESTARTED = "the kernel was restarted or shut down. Run the notebook's cells again.";
const SILENT = "the kernel does not answer. If it is busy, wait. If it was restarted, run the notebook's cells again.";

// Returns send(content). The kernel answers each message with its `ticket`.
// stalled(reason) is called when it does not, and settled() when every message has had its answer.
function kernelLink(model, { stalled, settled }) {
  const waiting = new Map();
  let gone = false;

  // Only JupyterLab tells of a restart. Elsewhere the next message finds it out.
  model.widget_manager?.kernel?.statusChanged?.connect((_, status) => {
    if (gone || !GONE.includes(status)) return;
    gone = true;
    stalled(RESTARTED);
  });
  model.on("msg:custom", ({ ticket }) => {
    clearTimeout(waiting.get(ticket));
    if (waiting.delete(ticket) && !waiting.size && !gone) settled();
  });
  return (content) => {
    const ticket = Math.random();
    waiting.set(ticket, setTimeout(() => gone || stalled(SILENT), PATIENCE_MS));
    model.send({ ...content, ticket });
  };
}
