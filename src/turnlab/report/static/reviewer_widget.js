// The reviewer in JupyterLab, after kernel.js and reviewer.js. The kernel writes the steps to a file.
// Its `steps` are those in the file. Steps that are on their way count only while the kernel answers.

export default {
  render({ model, el }) {
    el.dataset.lmSuppressShortcuts = "true"; // Or Z would also undo a change to the notebook.
    let unsaved = null;
    const send = kernelLink(model, {
      stalled(reason) {
        unsaved = null;
        view.halt(`Stopped, as answers cannot be saved: ${reason} ${model.get("status")}`);
      },
      settled() {
        unsaved = null;
        view.halt(null);
      },
    });
    const view = reviewer(el, model.get("clips"), {
      load: () => unsaved ?? model.get("steps"),
      save(steps) {
        unsaved = steps;
        send({ steps });
      },
    });
    model.on("change:steps", view.show);
    model.on("change:status", () => view.tell(model.get("status")));
    view.tell(model.get("status"));
    return view.stop;
  },
};
